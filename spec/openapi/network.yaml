openapi: 3.0.3
info:
  title: Network settings and secrets
  version: "1"
  description: |
    E2B's routes for what a sandbox may reach and for secrets, and the keys of identity tokens.
    `Network` and `IAM` are the `network` and `iam` fields of a create. A failure has the body
    `{code, message}`.
security:
  - key: []

paths:
  /sandboxes/{sandboxID}/network:
    put:
      operationId: updateNetwork
      summary: Replace all of a running sandbox's outbound settings. What is left out is cleared.
      parameters:
        - {name: sandboxID, in: path, required: true, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NetworkUpdate"}
      responses:
        "204": {description: "The settings hold, and the connections that they forbid are cut."}
        "409": {description: The sandbox is paused.}

  /secrets:
    get:
      operationId: listSecrets
      parameters:
        - {name: limit, in: query, schema: {type: integer, format: int32, minimum: 1, maximum: 100, default: 100}}
        - {name: nextToken, in: query, schema: {type: string}}
      responses:
        "200":
          description: The team's secrets, newest first. X-Next-Token is set if there are more.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Secret"}}
    post:
      operationId: createSecret
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewSecret"}
      responses:
        "201": {$ref: "#/components/responses/Described"}
        "409": {description: The name is taken.}

  /secrets/{secret}:
    parameters:
      - {name: secret, in: path, required: true, description: An id or a name., schema: {type: string}}
    get:
      operationId: getSecret
      responses:
        "200": {$ref: "#/components/responses/Described"}
    post:
      operationId: updateSecret
      summary: Replace the value. Running sandboxes send the new one once this has answered.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SecretUpdate"}
      responses:
        "200": {$ref: "#/components/responses/Described"}
    delete:
      operationId: deleteSecret
      responses:
        "204": {description: No sandbox sends the value any more.}

  /.well-known/openid-configuration:
    get:
      operationId: describeIssuer
      security: []
      responses:
        "200": {description: OpenID Connect's discovery document for identity tokens.}

  /.well-known/jwks.json:
    get:
      operationId: listIdentityKeys
      security: []
      responses:
        "200": {description: The JSON Web Key Set that verifies identity tokens.}

components:
  securitySchemes:
    key: {type: apiKey, in: header, name: X-API-KEY}

  responses:
    Described:
      description: The secret, without its value.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Secret"}

  schemas:
    Text: {type: string, x-go-type-skip-optional-pointer: true}
    Labels: {type: object, additionalProperties: {type: string}}

    Egress:
      type: object
      properties:
        allowOut: {type: array, items: {type: string}, description: "Addresses, CIDR ranges and domains. They beat denyOut."}
        denyOut: {type: array, items: {type: string}, description: Addresses and CIDR ranges.}
        dnsServers:
          description: IPv4 addresses that may be asked about the allowed domains. The default is 8.8.8.8.
          type: array
          items: {type: string}
          x-go-type-skip-optional-pointer: false
          x-omitempty: false
          x-omitzero: true
        rules:
          description: By domain or wildcard.
          type: object
          additionalProperties: {type: array, maxItems: 1, items: {$ref: "#/components/schemas/Rule"}}
        egressProxy: {$ref: "#/components/schemas/Proxy"}

    Network:
      allOf:
        - $ref: "#/components/schemas/Egress"
        - type: object
          properties:
            allowPublicTraffic: {type: boolean, default: true}
            exposeLocalhostPorts: {type: boolean, default: true, description: False is answered with 501.}
            maskRequestHost: {$ref: "#/components/schemas/Text"}
            httpsPorts: {type: array, items: {type: integer}}

    NetworkUpdate:
      allOf:
        - $ref: "#/components/schemas/Egress"
        - type: object
          properties:
            allow_internet_access: {type: boolean}

    Rule:
      type: object
      properties:
        transform: {$ref: "#/components/schemas/Transform"}

    Transform:
      type: object
      properties:
        headers: {$ref: "#/components/schemas/Labels"}

    Proxy:
      description: A SOCKS5 server.
      type: object
      required: [address]
      properties:
        address: {type: string, example: "proxy.example.com:1080"}
        username: {$ref: "#/components/schemas/Text"}
        password: {type: string, description: Never returned., x-go-type-skip-optional-pointer: true}
        tls: {$ref: "#/components/schemas/ProxyTLS"}

    ProxyTLS:
      type: object
      required: [enabled]
      properties:
        enabled: {type: boolean}
        serverName: {$ref: "#/components/schemas/Text"}
        caCert: {$ref: "#/components/schemas/Text"}

    IAM:
      type: object
      properties:
        tokens: {type: object, additionalProperties: {$ref: "#/components/schemas/Token"}}

    Token:
      type: object
      required: [audience, tokenType]
      properties:
        audience: {type: string}
        tokenType: {type: string, example: JWT-SVID}

    NewSecret:
      type: object
      required: [name, value]
      properties:
        name: {type: string, description: "Stored in lower case. It cannot start with sec_, as ids do."}
        value: {type: string}
        metadata: {$ref: "#/components/schemas/Labels"}

    SecretUpdate:
      type: object
      required: [value]
      properties:
        value: {type: string}
        metadata: {$ref: "#/components/schemas/Labels"}

    Secret:
      type: object
      required: [secretID, name, currentVersion, metadata, createdAt, updatedAt]
      properties:
        secretID: {type: string}
        name: {type: string}
        currentVersion: {type: integer, format: int64}
        metadata: {$ref: "#/components/schemas/Labels"}
        createdAt: {type: string, format: date-time}
        updatedAt: {type: string, format: date-time}
