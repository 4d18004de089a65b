openapi: 3.0.3
info:
  title: Teams and keys
  version: "1"
  description: |
    Hutch's own API for operators. It takes the token that `hutch keys admin` prints, and no
    team's key. A failure has the body `{code, message}`.

    With the header `Hutch-Team: <name or id>`, the token also works as that team's key.
security:
  - admin: []

paths:
  /admin/teams:
    get:
      operationId: listTeams
      responses:
        "200":
          description: Every team.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Team"}}
    post:
      operationId: createTeam
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewTeam"}
      responses:
        "201":
          description: The team, which has no key yet.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Team"}

  /admin/teams/{team}:
    parameters:
      - $ref: "#/components/parameters/team"
    patch:
      operationId: setQuota
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Quota"}
      responses:
        "200":
          description: The team. Limits that the request left out are as they were.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Team"}
    delete:
      operationId: revokeTeam
      summary: Revoke all of a team's keys, and remove the team if it owns nothing.
      responses:
        "200":
          description: None of its keys works any more.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/RevokedTeam"}

  /admin/teams/{team}/keys:
    parameters:
      - $ref: "#/components/parameters/team"
    get:
      operationId: listKeys
      responses:
        "200":
          description: The team's keys.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Key"}}
    post:
      operationId: createKey
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewKey"}
      responses:
        "201":
          description: The only reply that holds the key itself.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Key"}

  /admin/keys/{keyID}:
    delete:
      operationId: revokeKey
      parameters:
        - {name: keyID, in: path, required: true, schema: {type: string}}
      responses:
        "204": {description: The key works no more.}

components:
  securitySchemes:
    admin: {type: http, scheme: bearer}

  parameters:
    team: {name: team, in: path, required: true, description: A name or an id., schema: {type: string}, x-go-name: TeamRef}

  schemas:
    Quota:
      type: object
      description: Zero means no limit.
      properties:
        maxRunning: {type: integer, minimum: 0, description: Sandboxes that are not paused.}
        maxTotal: {type: integer, minimum: 0, description: "Sandboxes, paused ones included."}
        maxLifetime: {type: integer, format: int64, minimum: 0, description: Seconds from a create or a resume.}

    NewTeam:
      type: object
      required: [name]
      properties:
        name: {type: string, pattern: "^[a-z0-9][a-z0-9_-]{0,62}$"}
        quota: {$ref: "#/components/schemas/Quota"}

    Team:
      type: object
      required: [id, name, quota, createdAt]
      properties:
        id: {type: string}
        name: {type: string}
        quota: {$ref: "#/components/schemas/Quota"}
        createdAt: {type: string, format: date-time}

    RevokedTeam:
      type: object
      required: [removed]
      properties:
        removed: {type: boolean, description: False if the team stays for the sake of what it owns.}

    NewKey:
      type: object
      properties:
        name: {type: string, maxLength: 128, description: What the key is for., x-go-type-skip-optional-pointer: true}

    Key:
      type: object
      required: [id, name, hint, createdAt]
      properties:
        id: {type: string}
        name: {type: string}
        hint: {type: string, description: The key's first characters.}
        key: {type: string, x-go-type-skip-optional-pointer: true}
        createdAt: {type: string, format: date-time}
