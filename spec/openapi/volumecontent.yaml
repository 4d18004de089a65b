openapi: 3.0.3
info:
  title: Volume content
  version: "1"
  description: |
    E2B's routes for the files of a volume. They take the volume's own token as a bearer
    token, and need no sandbox. A failure has an Error as its body: 404 for a missing path,
    409 for one that is taken, and 507 for a full volume.

paths:
  /volumecontent/{volumeID}/path:
    parameters:
      - $ref: "#/components/parameters/volumeID"
      - $ref: "#/components/parameters/path"
    get:
      operationId: statPath
      responses:
        "200": {$ref: "#/components/responses/Described"}
        default: {$ref: "#/components/responses/Failed"}
    patch:
      operationId: changePath
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Ownership"}
      responses:
        "200": {$ref: "#/components/responses/Described"}
    delete:
      operationId: removePath
      responses:
        "204": {description: The path is gone, with all that was below it.}

  /volumecontent/{volumeID}/dir:
    parameters:
      - $ref: "#/components/parameters/volumeID"
      - $ref: "#/components/parameters/path"
    get:
      operationId: listDir
      parameters:
        - {name: depth, in: query, schema: {type: integer, format: int32, minimum: 1, maximum: 10, default: 1}}
      responses:
        "200":
          description: The entries by name, each before those below it.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Entry"}}
    post:
      operationId: makeDir
      parameters:
        - $ref: "#/components/parameters/uid"
        - $ref: "#/components/parameters/gid"
        - $ref: "#/components/parameters/mode"
        - $ref: "#/components/parameters/force"
      responses:
        "201": {$ref: "#/components/responses/Described"}

  /volumecontent/{volumeID}/file:
    parameters:
      - $ref: "#/components/parameters/volumeID"
      - $ref: "#/components/parameters/path"
    get:
      operationId: readFile
      responses:
        "200":
          description: The file. The reply is cut short if the file changes meanwhile.
          content:
            application/octet-stream: {}
    put:
      operationId: writeFile
      parameters:
        - $ref: "#/components/parameters/uid"
        - $ref: "#/components/parameters/gid"
        - $ref: "#/components/parameters/mode"
        - $ref: "#/components/parameters/force"
      requestBody:
        content:
          application/octet-stream: {}
      responses:
        "201": {$ref: "#/components/responses/Described"}

components:
  parameters:
    volumeID: {name: volumeID, in: path, required: true, schema: {type: string}}
    path: {name: path, in: query, required: true, schema: {type: string}}
    uid: {name: uid, in: query, schema: {type: integer, format: uint32}}
    gid: {name: gid, in: query, schema: {type: integer, format: uint32}}
    mode: {name: mode, in: query, description: In decimal., schema: {type: integer, format: uint32}}
    force:
      name: force
      in: query
      description: Make missing parents, and replace a file or accept a directory that is there.
      schema: {type: boolean}
  responses:
    Described:
      description: The path as it is now.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Entry"}
    Failed:
      description: Why not.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
  schemas:
    Ownership:
      type: object
      properties:
        uid: {type: integer, format: uint32}
        gid: {type: integer, format: uint32}
        mode: {type: integer, format: uint32}
    Entry:
      type: object
      required: [name, type, path, size, mode, uid, gid, atime, mtime, ctime]
      properties:
        name: {type: string}
        type: {type: string, enum: [unknown, file, directory, symlink]}
        path: {type: string}
        size: {type: integer, format: int64}
        mode: {type: integer, format: uint32}
        uid: {type: integer, format: uint32}
        gid: {type: integer, format: uint32}
        atime: {type: string, format: date-time}
        mtime: {type: string, format: date-time}
        ctime: {type: string, format: date-time}
        target: {type: string}
    Error:
      type: object
      required: [code, message]
      properties:
        code: {type: string}
        message: {type: string}
