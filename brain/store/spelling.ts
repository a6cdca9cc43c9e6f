/**
 * Converts names and text to their form in the database, while a query is compiled. A plugin isn't used for this,
 * because plugins copy each query whole. That took as much time as all of the brain's own code.
 */
import {
  CamelCasePlugin,
  type DefaultQueryCompiler,
  type IdentifierNode,
  type KyselyPlugin,
  type QueryCompiler,
} from "kysely";

/** Memoizes `spell`. The cache stays small, because all names come from the schema. */
function remembering(spell: (name: string) => string) {
  const spelled = new Map<string, string>();
  return (name: string) => spelled.get(name) ?? spelled.set(name, spell(name)).get(name) ?? name;
}

const snakeCase = remembering((name) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`));

export function spellingCompiler(Base: new () => DefaultQueryCompiler): QueryCompiler {
  return new (class extends Base {
    protected override compileUnwrappedIdentifier(node: IdentifierNode): void {
      super.compileUnwrappedIdentifier({ ...node, name: snakeCase(node.name) });
    }

    /**
     * SQLite cuts text at a NUL, and PostgreSQL refuses it. Data that must keep its NULs is stored as bytes or JSON.
     */
    protected override addParameter(value: unknown): void {
      super.addParameter(typeof value === "string" ? value.replaceAll("\0", "\ufffd") : value);
    }
  })();
}

const camelCase = new CamelCasePlugin({ maintainNestedObjectKeys: true });

export const camelCaseRows: KyselyPlugin = {
  transformQuery: ({ node }) => node,
  transformResult: (answer) => camelCase.transformResult(answer),
};
