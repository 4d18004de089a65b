openapi: 3.0.3
info:
  title: Volumes
  version: "1"
  description: E2B's routes for volumes. They take a team's API key.

paths:
  /volumes:
    get:
      operationId: listVolumes
      responses:
        "200":
          description: All of the team's volumes, oldest first, without their tokens.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Volume"}}
    post:
      operationId: createVolume
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/NewVolume"}
      responses:
        "201":
          description: The volume, which is empty.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Volume"}
        "400": {description: The name is taken or not allowed.}

  /volumes/{volumeID}:
    parameters:
      - {name: volumeID, in: path, required: true, schema: {type: string}}
    get:
      operationId: getVolume
      responses:
        "200":
          description: The volume.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Volume"}
    delete:
      operationId: deleteVolume
      responses:
        "204": {description: The volume and its files are gone.}
        "409": {description: A running or paused sandbox has it mounted.}

components:
  schemas:
    NewVolume:
      type: object
      required: [name]
      properties:
        name: {type: string, pattern: "^[a-zA-Z0-9_-]{1,128}$"}
    Volume:
      type: object
      required: [volumeID, name]
      properties:
        volumeID: {type: string}
        name: {type: string}
        token: {type: string, description: The bearer token for the volume's content.}
