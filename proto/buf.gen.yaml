# Generates the Go stubs. Run from clients/go, whose go.mod pins the plugins.
version: v2
clean: true
managed:
  enabled: true
  disable:
    - file_option: java_package
  override:
    - file_option: go_package
      path: edmd/v1
      value: edmd/clients/go/edmdv1
plugins:
  - local: [go, tool, protoc-gen-go]
    out: edmdv1
    opt: module=edmd/clients/go/edmdv1
  - local: [go, tool, protoc-gen-go-grpc]
    out: edmdv1
    opt: module=edmd/clients/go/edmdv1
