openapi: 3.0.3
info:
  title: Sandboxes and snapshots
  version: "1"
  description: |
    The part of E2B's REST API that makes and manages sandboxes. Every route takes a
    team's API key. Durations are seconds. Every failure has an Error as its body.

    Any call that changes a sandbox takes an `Idempotency-Key` header of 1 to 255 visible
    ASCII characters. For 24 hours, a repeat of the call gets the first reply.
security:
  - apiKey: []
  - bearer: []

paths:
  /v2/sandboxes:
    post:
      operationId: createSandbox
      summary: Create a sandbox. Its timeout defaults to 300.
      requestBody: {$ref: "#/components/requestBodies/NewSandbox"}
      responses:
        "201": {$ref: "#/components/responses/Connection"}
        default: {$ref: "#/components/responses/Failure"}
    get:
      operationId: listSandboxes
      summary: List running and paused sandboxes by start time.
      parameters:
        - $ref: "#/components/parameters/metadata"
        - name: state
          in: query
          explode: false
          schema: {type: array, items: {$ref: "#/components/schemas/State"}}
        - {name: startedAfter, in: query, schema: {type: string, format: date-time}}
        - {name: template, in: query, schema: {type: string}}
        - {name: order, in: query, schema: {$ref: "#/components/schemas/Order"}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/nextToken"
      responses:
        "200":
          description: One page.
          headers:
            X-Next-Token: {$ref: "#/components/headers/NextToken"}
            X-Total-Running:
              description: How many of the team's sandboxes are running.
              schema: {type: integer}
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
        default: {$ref: "#/components/responses/Failure"}

  /sandboxes:
    post:
      operationId: createSandboxV1
      summary: Create a sandbox, for older clients. Its timeout defaults to 15.
      requestBody: {$ref: "#/components/requestBodies/NewSandbox"}
      responses:
        "201": {$ref: "#/components/responses/Connection"}
        default: {$ref: "#/components/responses/Failure"}
    get:
      operationId: listSandboxesV1
      summary: List all running sandboxes.
      parameters:
        - $ref: "#/components/parameters/metadata"
      responses:
        "200":
          description: Newest first.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Sandbox"}}
        default: {$ref: "#/components/responses/Failure"}

  /sandboxes/metrics:
    get:
      operationId: getLatestMetrics
      summary: The latest sample of each of some sandboxes.
      parameters:
        - name: sandbox_ids
          in: query
          required: true
          explode: false
          schema: {type: array, maxItems: 100, items: {type: string}}
      responses:
        "200":
          description: Sandboxes that are unknown or have no sample are left out.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/LatestMetrics"}
        default: {$ref: "#/components/responses/Failure"}

  /sandboxes/{sandboxID}:
    parameters:
      - $ref: "#/components/parameters/sandboxID"
    get:
      operationId: getSandbox
      summary: Describe a running or paused sandbox.
      responses:
        "200":
          description: The sandbox, with the fields that a list leaves out.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Sandbox"}
        default: {$ref: "#/components/responses/Failure"}
    delete:
      operationId: killSandbox
      summary: Remove a running or paused sandbox for good.
      responses:
        "204": {description: Nothing brings it back.}
        default: {$ref: "#/components/responses/Failure"}

  /v2/sandboxes/{sandboxID}/connect:
    parameters:
      - $ref: "#/components/parameters/sandboxID"
    post:
      operationId: connectSandbox
      summary: Resume a sandbox if it is paused, and lengthen its deadline. The timeout defaults to 300.
      requestBody: {$ref: "#/components/requestBodies/Connect"}
      responses:
        "200": {$ref: "#/components/responses/Connection"}
        "201": {$ref: "#/components/responses/Connection"}
        default: {$ref: "#/components/responses/Failure"}

  /sandboxes/{sandboxID}/connect:
    parameters:
      - $ref: "#/components/parameters/sandboxID"
    post:
      operationId: connectSandboxV1
      summary: Connect, for older clients. The timeout is required.
      requestBody: {$ref: "#/components/requestBodies/Connect"}
      responses:
        "200": {$ref: "#/components/responses/Connection"}
        "201": {$ref: "#/components/responses/Connection"}
        default: {$ref: "#/components/responses/Failure"}

  /sandboxes/{sandboxID}/resume:
    parameters:
      - $ref: "#/components/parameters/sandboxID"
    post:
      operationId: resumeSandbox
      summary: Resume a paused sandbox; 409 if it is running. The timeout defaults to 15.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ResumeRequest"}
      responses:
        "201": {$ref: "#/components/responses/Connection"}
        default: {$ref: "#/components/responses/Failure"}

  /sandboxes/{sandboxID}/pause:
    parameters:
      - $ref: "#/components/parameters/sandboxID"
    post:
      operationId: pauseSandbox
      summary: Save a sandbox and stop it; 409 if it is paused already.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/PauseRequest"}
      responses:
        "204": {description: Its state is durable.}
        default: {$ref: "#/components/responses/Failure"}

  /sandboxes/{sandboxID}/timeout:
    parameters:
      - $ref: "#/components/parameters/sandboxID"
    post:
      operationId: setSandboxTimeout
      summary: Move the deadline of a running sandbox, either way.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/TimeoutRequest"}
      responses:
        "204": {description: The deadline is the timeout from now.}
        default: {$ref: "#/components/responses/Failure"}

  /sandboxes/{sandboxID}/refreshes:
    parameters:
      - $ref: "#/components/parameters/sandboxID"
    post:
      operationId: refreshSandbox
      summary: Lengthen the deadline of a running sandbox.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/RefreshRequest"}
      responses:
        "204": {description: The deadline is at least the duration from now.}
        default: {$ref: "#/components/responses/Failure"}

  /sandboxes/{sandboxID}/fork:
    parameters:
      - $ref: "#/components/parameters/sandboxID"
    post:
      operationId: forkSandbox
      summary: Make running copies of a running sandbox, from one checkpoint.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ForkRequest"}
      responses:
        "201":
          description: One result for each copy.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/ForkResult"}}
        default: {$ref: "#/components/responses/Failure"}

  /sandboxes/{sandboxID}/snapshots:
    parameters:
      - $ref: "#/components/parameters/sandboxID"
    post:
      operationId: createSnapshot
      summary: Save a running sandbox as a template. DELETE /templates/{snapshotID} removes it.
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SnapshotRequest"}
      responses:
        "201":
          description: The snapshot is durable.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Snapshot"}
        default: {$ref: "#/components/responses/Failure"}

  /snapshots:
    get:
      operationId: listSnapshots
      summary: List snapshots, newest first.
      parameters:
        - {name: sandboxID, in: query, schema: {type: string}}
        - {name: name, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/nextToken"
      responses:
        "200":
          description: One page.
          headers:
            X-Next-Token: {$ref: "#/components/headers/NextToken"}
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Snapshot"}}
        default: {$ref: "#/components/responses/Failure"}

  /sandboxes/{sandboxID}/metrics:
    parameters:
      - $ref: "#/components/parameters/sandboxID"
    get:
      operationId: getSandboxMetrics
      summary: The samples of a sandbox's usage, oldest first.
      parameters:
        - {name: start, in: query, description: Unix seconds., schema: {type: integer, format: int64}}
        - {name: end, in: query, description: Unix seconds., schema: {type: integer, format: int64}}
      responses:
        "200":
          description: The samples in the window, bounds included.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/Metric"}}
        default: {$ref: "#/components/responses/Failure"}

  /sandboxes/{sandboxID}/logs:
    parameters:
      - $ref: "#/components/parameters/sandboxID"
    get:
      operationId: getSandboxLogsV1
      summary: A sandbox's log, oldest first, in the form that the CLI reads.
      parameters:
        - {name: start, in: query, description: Unix milliseconds., schema: {type: integer, format: int64}}
        - $ref: "#/components/parameters/logLimit"
      responses:
        "200":
          description: The same entries in two forms.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/LogsV1"}
        default: {$ref: "#/components/responses/Failure"}

  /v2/sandboxes/{sandboxID}/logs:
    parameters:
      - $ref: "#/components/parameters/sandboxID"
    get:
      operationId: getSandboxLogs
      summary: Search a sandbox's log.
      parameters:
        - {name: cursor, in: query, description: "Where to begin, in Unix milliseconds.", schema: {type: integer, format: int64}}
        - $ref: "#/components/parameters/logLimit"
        - {name: direction, in: query, schema: {$ref: "#/components/schemas/Direction"}}
        - {name: level, in: query, description: The lowest level wanted., schema: {$ref: "#/components/schemas/Level"}}
        - {name: search, in: query, description: Text that the message must hold., schema: {type: string}}
      responses:
        "200":
          description: The entries that match.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Logs"}
        default: {$ref: "#/components/responses/Failure"}

  /teams:
    get:
      operationId: listOwnTeams
      summary: The team that the key belongs to.
      responses:
        "200":
          description: A list of one.
          content:
            application/json:
              schema: {type: array, items: {$ref: "#/components/schemas/OwnTeam"}}
        default: {$ref: "#/components/responses/Failure"}

components:
  securitySchemes:
    apiKey: {type: apiKey, in: header, name: X-API-KEY}
    bearer: {type: http, scheme: bearer}

  parameters:
    sandboxID: {name: sandboxID, in: path, required: true, schema: {type: string}}
    metadata:
      name: metadata
      in: query
      description: Pairs that must all match, as `k=v&k=v` with each side escaped, then escaped as a whole.
      schema: {type: string}
    limit: {name: limit, in: query, schema: {type: integer, format: int32, minimum: 1, maximum: 100, default: 100}}
    nextToken: {name: nextToken, in: query, schema: {type: string}}
    logLimit: {name: limit, in: query, schema: {type: integer, format: int32, minimum: 0, maximum: 1000, default: 1000}}

  headers:
    NextToken:
      description: The nextToken of the following page, if there is one.
      schema: {type: string}

  requestBodies:
    NewSandbox:
      required: true
      content:
        application/json:
          schema: {$ref: "#/components/schemas/CreateRequest"}
    Connect:
      content:
        application/json:
          schema: {$ref: "#/components/schemas/ConnectRequest"}

  responses:
    Connection:
      description: The sandbox is running and answers at once.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/SandboxAccess"}
    Failure:
      description: The cause.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}

  schemas:
    Error:
      type: object
      required: [code, message]
      properties:
        code: {type: integer, description: The HTTP status.}
        message: {type: string}
        error_code: {type: string, x-go-type-skip-optional-pointer: true}

    Strings:
      type: object
      additionalProperties: {type: string}
      x-go-type: map[string]string
      x-go-type-skip-optional-pointer: true

    Feature:
      description: Described with the routes for network settings.
      x-go-type: json.RawMessage
      x-go-type-skip-optional-pointer: true

    State: {type: string, enum: [running, paused]}
    Order: {type: string, enum: [desc, asc], default: desc}
    Direction: {type: string, enum: [forward, backward], default: forward}
    Level: {type: string, enum: [debug, info, warn, error]}

    CreateRequest:
      type: object
      required: [templateID]
      properties:
        templateID: {type: string, description: "A template's id, `[team/]name[:tag]`, or a snapshot's id."}
        timeout: {type: integer, format: int64, minimum: 0}
        metadata: {$ref: "#/components/schemas/Strings"}
        envVars: {$ref: "#/components/schemas/Strings"}
        autoPause: {type: boolean, description: Pause at the deadline instead of killing., x-go-type-skip-optional-pointer: true}
        autoPauseMemory: {type: boolean, description: Whether that pause keeps memory. True unless set.}
        autoResume:
          type: object
          x-go-type-skip-optional-pointer: true
          properties:
            enabled: {type: boolean, description: Traffic wakes the paused sandbox., x-go-type-skip-optional-pointer: true}
        secure: {type: boolean, description: Every sandbox requires its access token whatever this says.}
        mcp: {type: object, nullable: true, description: For the client itself; it starts the MCP gateway.}
        allow_internet_access: {type: boolean}
        network: {$ref: "#/components/schemas/Feature"}
        iam: {$ref: "#/components/schemas/Feature"}
        volumeMounts: {type: array, items: {$ref: "#/components/schemas/Mount"}}
        cpuCount: {$ref: "#/components/schemas/Size"}
        memoryMB: {$ref: "#/components/schemas/Size"}
        pausedRetentionSeconds: {$ref: "#/components/schemas/NotImplemented"}

    Mount:
      type: object
      required: [name, path]
      properties:
        name: {type: string, description: A volume's name.}
        path: {type: string}

    Size: {type: integer, nullable: true, description: Any value but the template's own is answered with 501.}
    NotImplemented: {type: integer, nullable: true, description: Any value but null is answered with 501.}

    ConnectRequest:
      type: object
      properties:
        timeout: {type: integer, format: int64, minimum: 0}
        memory: {type: boolean, description: False boots a paused sandbox afresh on its files.}
        cpuCount: {$ref: "#/components/schemas/Size"}
        memoryMB: {$ref: "#/components/schemas/Size"}

    ResumeRequest:
      allOf:
        - $ref: "#/components/schemas/ConnectRequest"
        - type: object
          properties:
            autoPause: {type: boolean, description: Replaces the setting given at create.}

    PauseRequest:
      type: object
      properties:
        memory: {type: boolean, description: False keeps only files.}
        requireHealthyGuest: {type: boolean, description: True is answered with 501., x-go-type-skip-optional-pointer: true}

    TimeoutRequest:
      type: object
      properties:
        timeout: {type: integer, format: int64, minimum: 0, description: Required.}

    RefreshRequest:
      type: object
      properties:
        duration: {type: integer, format: int64, minimum: 0, default: 15}

    ForkRequest:
      type: object
      properties:
        count: {type: integer, minimum: 1, default: 1}
        timeout: {type: integer, format: int64, minimum: 0, default: 15}

    ForkResult:
      type: object
      description: Has one of its two fields.
      properties:
        sandbox: {$ref: "#/components/schemas/SandboxAccess"}
        error: {$ref: "#/components/schemas/Error"}

    SnapshotRequest:
      type: object
      properties:
        name: {type: string, description: "`name[:tag]`. A name in use gets a new build.", x-go-type-skip-optional-pointer: true}
        memory: {type: boolean, description: False keeps only files.}

    Snapshot:
      type: object
      required: [snapshotID, names]
      properties:
        snapshotID: {type: string}
        names: {type: array, items: {type: string}}

    SandboxAccess:
      type: object
      required: [sandboxID, templateID, clientID, envdVersion, envdAccessToken, domain, cpuCount, memoryMB]
      properties:
        sandboxID: {type: string}
        templateID: {type: string}
        alias: {type: string, x-go-type-skip-optional-pointer: true}
        clientID: {type: string}
        envdVersion: {type: string}
        envdAccessToken: {type: string}
        trafficAccessToken: {type: string, description: Only if its ports are private., x-go-type-skip-optional-pointer: true}
        domain: {type: string}
        cpuCount: {type: integer}
        memoryMB: {type: integer}

    Sandbox:
      type: object
      required:
        - sandboxID
        - templateID
        - clientID
        - envdVersion
        - state
        - startedAt
        - endAt
        - cpuCount
        - memoryMB
        - diskSizeMB
        - metadata
        - volumeMounts
        - pausedRetentionSeconds
        - expiresAt
      properties:
        sandboxID: {type: string}
        templateID: {type: string}
        alias: {type: string, x-go-type-skip-optional-pointer: true}
        clientID: {type: string}
        envdVersion: {type: string}
        state: {$ref: "#/components/schemas/State"}
        startedAt: {type: string, format: date-time}
        endAt: {type: string, format: date-time, description: "The deadline, or when it was paused."}
        cpuCount: {type: integer}
        memoryMB: {type: integer}
        diskSizeMB: {type: integer}
        metadata: {$ref: "#/components/schemas/Strings"}
        volumeMounts: {type: array, items: {$ref: "#/components/schemas/Mount"}}
        pausedRetentionSeconds: {type: integer, nullable: true, description: Always null.}
        expiresAt: {type: string, format: date-time, nullable: true, description: Always null.}
        envdAccessToken: {type: string, x-go-type-skip-optional-pointer: true}
        domain: {type: string, x-go-type-skip-optional-pointer: true}
        allowInternetAccess: {type: boolean}
        network: {description: As given at create., x-go-type: any, x-go-type-skip-optional-pointer: true}
        lifecycle: {$ref: "#/components/schemas/Lifecycle"}
        pauseMode: {$ref: "#/components/schemas/PauseMode"}

    PauseMode: {type: string, enum: [full, filesystem]}
    OnTimeout: {type: string, enum: [kill, pause]}

    Lifecycle:
      type: object
      required: [onTimeout, autoResume]
      properties:
        onTimeout: {$ref: "#/components/schemas/OnTimeout"}
        autoResume: {type: boolean}

    Metric:
      type: object
      description: Sizes are bytes.
      required: [timestamp, timestampUnix, cpuCount, cpuUsedPct, memUsed, memTotal, memCache, diskUsed, diskTotal]
      properties:
        timestamp: {type: string, format: date-time}
        timestampUnix: {type: integer, format: int64}
        cpuCount: {type: integer, format: int32}
        cpuUsedPct: {type: number, format: double}
        memUsed: {type: integer, format: int64}
        memTotal: {type: integer, format: int64}
        memCache: {type: integer, format: int64}
        diskUsed: {type: integer, format: int64}
        diskTotal: {type: integer, format: int64}

    LatestMetrics:
      type: object
      required: [sandboxes]
      properties:
        sandboxes: {type: object, additionalProperties: {$ref: "#/components/schemas/Metric"}}

    LogEntry:
      type: object
      required: [timestamp, level, message, fields]
      properties:
        timestamp: {type: string, format: date-time}
        level: {$ref: "#/components/schemas/Level"}
        message: {type: string}
        fields: {$ref: "#/components/schemas/Strings"}

    LogLine:
      type: object
      required: [timestamp, line]
      properties:
        timestamp: {type: string, format: date-time}
        line: {type: string, description: A JSON object with `level` and `message`.}

    Logs:
      type: object
      required: [logs]
      properties:
        logs: {type: array, items: {$ref: "#/components/schemas/LogEntry"}}

    LogsV1:
      type: object
      required: [logs, logEntries]
      properties:
        logs: {type: array, items: {$ref: "#/components/schemas/LogLine"}}
        logEntries: {type: array, items: {$ref: "#/components/schemas/LogEntry"}}

    OwnTeam:
      type: object
      required: [teamID, name, apiKey, isDefault]
      properties:
        teamID: {type: string}
        name: {type: string}
        apiKey: {type: string, description: The key that the request came with.}
        isDefault: {type: boolean}
