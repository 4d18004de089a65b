openapi: 3.0.3
info:
  title: Nodes
  version: "1"
  description: |
    Hutch's own API for the machines that run sandboxes. It takes the token that
    `hutch keys admin` prints, and no team's key. A failure has the body `{code, message}`.
security:
  - admin: []

paths:
  /admin/nodes:
    get:
      operationId: listNodes
      responses:
        "200":
          description: Every node, as the instance that answers sees it.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Node"}}

  /admin/nodes/{nodeID}/drain:
    parameters:
      - $ref: "#/components/parameters/nodeID"
    put:
      operationId: drainNode
      responses:
        "204": {description: The node gets no new sandboxes. Its running ones move away in the background.}
    delete:
      operationId: undrainNode
      responses:
        "204": {description: The node gets sandboxes again.}

  /admin/nodes/{nodeID}/lost:
    parameters:
      - $ref: "#/components/parameters/nodeID"
    put:
      operationId: loseNode
      summary: Give up a silent node's running sandboxes now. Only for a machine that is known to be off.
      responses:
        "204": {description: The node is lost.}
        "409": {description: The node answers.}

components:
  securitySchemes:
    admin: {type: http, scheme: bearer}

  parameters:
    nodeID: {name: nodeID, in: path, required: true, schema: {type: string}}

  schemas:
    Node:
      type: object
      required: [id, address, state, sandboxes, memoryFree, memoryTotal, diskFree, unsharedVolumes, heldSandboxes]
      properties:
        id: {type: string}
        address: {type: string, description: Empty for the node in the server's own process.}
        state: {type: string, enum: [ready, draining, silent, lost]}
        sandboxes: {type: integer, description: Those that are not paused.}
        memoryFree: {type: integer, format: int64, description: "Bytes beyond the reserve, as last reported."}
        memoryTotal: {type: integer, format: int64}
        unsharedVolumes:
          description: The names of the volumes that no other node can reach.
          type: array
          items: {type: string}
        heldSandboxes:
          description: The ids of the running sandboxes that mount those volumes, and so cannot move.
          type: array
          items: {type: string}
        diskFree: {type: integer, format: int64}
