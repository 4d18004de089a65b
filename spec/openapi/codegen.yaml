# oapi-codegen's settings for every file here. NAME.yaml becomes the package
# internal/gen/NAMEapi.
generate:
  models: true
  std-http-server: true
output-options:
  skip-prune: true
  name-normalizer: ToCamelCaseWithInitialisms
  prefer-skip-optional-pointer-on-container-types: true
compatibility:
  always-prefix-enum-values: true
