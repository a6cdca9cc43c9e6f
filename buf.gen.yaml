version: v2
clean: true
plugins:
  - local: protoc-gen-es
    out: common/gen
    opt: [target=ts, import_extension=ts]
