/** A copy of an OpenAPI document with each named schema written out where it is used. */
export function withSchemasInline(document) {
  return JSON.parse(JSON.stringify(document), function inline(_key, value) {
    const [, name] = value?.$ref?.match(/^#\/components\/schemas\/(\w+)$/) ?? [];
    if (!name) return value;
    const { $ref: _, ...own } = value;
    return { ...JSON.parse(JSON.stringify(document.components.schemas[name]), inline), ...own };
  });
}
