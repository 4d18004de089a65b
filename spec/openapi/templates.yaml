openapi: 3.0.3
info:
  title: Templates, builds and tags
  version: "1"
  description: |
    The part of E2B's REST API that builds and names templates. Every route but the upload
    takes a team's API key. A template in a path is an id or `[team/]name`, escaped.

paths:
  /v3/templates:
    post:
      operationId: requestBuild
      summary: Make a waiting build, and its template if the name is new.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/NewBuild"}}}
      responses:
        "202":
          description: The build waits to be started.
          content: {application/json: {schema: {$ref: "#/components/schemas/RequestedBuild"}}}

  /templates/{templateID}/files/{hash}:
    get:
      operationId: getUploadLink
      summary: Say where to send the files of a COPY step.
      parameters:
        - $ref: "#/components/parameters/templateID"
        - $ref: "#/components/parameters/hash"
      responses:
        "201":
          description: The link, which lasts for a day.
          content: {application/json: {schema: {$ref: "#/components/schemas/UploadLink"}}}

  /templates/uploads/{teamID}/{hash}/{expires}/{signature}:
    put:
      operationId: upload
      summary: Receive a tar archive, which may be compressed. The link is the credential.
      parameters:
        - {name: teamID, in: path, required: true, schema: {type: string}}
        - $ref: "#/components/parameters/hash"
        - {name: expires, in: path, required: true, schema: {type: integer, format: int64}}
        - {name: signature, in: path, required: true, schema: {type: string}}
      responses:
        "200": {description: It is stored.}

  /v2/templates/{templateID}/builds/{buildID}:
    post:
      operationId: startBuild
      summary: Start a waiting build.
      parameters:
        - $ref: "#/components/parameters/templateID"
        - $ref: "#/components/parameters/buildID"
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Plan"}}}
      responses:
        "202": {description: It has begun.}

  /templates/{templateID}/builds/{buildID}/status:
    get:
      operationId: getBuildStatus
      summary: Get a build's status and a page of its log.
      parameters:
        - $ref: "#/components/parameters/templateID"
        - $ref: "#/components/parameters/buildID"
        - {name: logsOffset, in: query, description: How many entries to skip., schema: {type: integer, format: int32}}
        - $ref: "#/components/parameters/limit"
        - {name: level, in: query, description: The lowest level to give., schema: {type: string}}
      responses:
        "200":
          description: The build.
          content: {application/json: {schema: {$ref: "#/components/schemas/BuildStatus"}}}

  /templates:
    get:
      operationId: listTemplates
      summary: List the team's templates, but not its snapshots.
      responses:
        "200":
          description: All of them, newest first.
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Template"}}}}

  /v2/templates:
    get:
      operationId: listTemplatesInPages
      summary: List the team's templates a page at a time.
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/nextToken"
      responses:
        "200":
          description: One page. X-Next-Token is set if more remain.
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Template"}}}}

  /templates/{templateID}:
    parameters:
      - $ref: "#/components/parameters/templateID"
    get:
      operationId: getTemplate
      summary: Get a template and a page of its builds, newest first.
      parameters:
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/nextToken"
      responses:
        "200":
          description: The template. X-Next-Token is set if more builds remain.
          content: {application/json: {schema: {$ref: "#/components/schemas/TemplateWithBuilds"}}}
    delete:
      operationId: deleteTemplate
      summary: Delete a template or a snapshot that no sandbox uses. Given one of several tags, delete that tag alone.
      responses:
        "204": {description: It is gone.}
    patch:
      operationId: updateTemplateV1
      summary: Publish a template or take it back, for older clients.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Update"}}}
      responses:
        "200":
          description: It is changed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Names"}}}

  /templates/{templateID}/builds:
    get:
      operationId: listBuilds
      summary: List a template's builds, newest first.
      parameters:
        - $ref: "#/components/parameters/templateID"
        - {name: statuses, in: query, explode: false, schema: {type: array, items: {type: string}}}
        - {name: tags, in: query, explode: false, description: Only the builds that one of these names., schema: {type: array, items: {type: string}}}
        - $ref: "#/components/parameters/limit"
        - $ref: "#/components/parameters/nextToken"
      responses:
        "200":
          description: One page. X-Next-Token is set if more remain.
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Build"}}}}

  /v2/templates/{templateID}:
    parameters:
      - $ref: "#/components/parameters/templateID"
    get:
      operationId: describeTemplate
      summary: Get a template and the build that has its default tag.
      responses:
        "200":
          description: The template.
          content: {application/json: {schema: {$ref: "#/components/schemas/TemplateDetail"}}}
    patch:
      operationId: updateTemplate
      summary: Let other teams use a template, or take that back.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Update"}}}
      responses:
        "200":
          description: It is changed.
          content: {application/json: {schema: {$ref: "#/components/schemas/Names"}}}

  /templates/aliases/{alias}:
    get:
      operationId: findTemplate
      summary: Find a template by `[team/]name[:tag]`.
      parameters:
        - {name: alias, in: path, required: true, schema: {type: string}}
      responses:
        "200":
          description: It exists.
          content: {application/json: {schema: {$ref: "#/components/schemas/Found"}}}

  /templates/tags:
    post:
      operationId: assignTags
      summary: Move tags to the build that the target means.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Assignment"}}}
      responses:
        "201":
          description: They are moved.
          content: {application/json: {schema: {$ref: "#/components/schemas/Assigned"}}}
    delete:
      operationId: removeTags
      summary: Remove tags, other than `default`.
      requestBody:
        content: {application/json: {schema: {$ref: "#/components/schemas/Removal"}}}
      responses:
        "204": {description: They are gone.}

  /templates/prune:
    post:
      operationId: prune
      summary: Remove the team's cached steps, and its finished builds that have no tag. Hutch's own.
      responses:
        "200":
          description: They are gone.
          content: {application/json: {schema: {$ref: "#/components/schemas/Pruned"}}}

  /templates/{templateID}/tags:
    get:
      operationId: listTags
      summary: List a template's tags.
      parameters:
        - $ref: "#/components/parameters/templateID"
      responses:
        "200":
          description: All of them.
          content: {application/json: {schema: {type: array, items: {$ref: "#/components/schemas/Tag"}}}}

components:
  parameters:
    templateID: {name: templateID, in: path, required: true, schema: {type: string}}
    buildID: {name: buildID, in: path, required: true, schema: {type: string}}
    hash: {name: hash, in: path, required: true, description: 64 hex digits that name the files within the team., schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, format: int32}}
    nextToken: {name: nextToken, in: query, schema: {type: string}}

  schemas:
    Text: {type: string, x-go-type-skip-optional-pointer: true}
    Texts: {type: array, items: {type: string}, x-go-type-skip-optional-pointer: true}
    Flag: {type: boolean, x-go-type-skip-optional-pointer: true}
    Time: {type: string, format: date-time}

    NewBuild:
      type: object
      properties:
        name: {$ref: "#/components/schemas/Text"}
        alias: {$ref: "#/components/schemas/Text"}
        teamID: {$ref: "#/components/schemas/Text"}
        tags: {$ref: "#/components/schemas/Texts"}
        cpuCount: {type: integer}
        memoryMB: {type: integer}
        minFreeDiskMb: {type: integer}
        maxCpuCount: {type: integer, description: "Answered with 501, as is maxMemoryMB."}
        maxMemoryMB: {type: integer}

    RequestedBuild:
      type: object
      required: [templateID, buildID, names, aliases, tags, public]
      properties:
        templateID: {type: string}
        buildID: {type: string}
        names: {$ref: "#/components/schemas/Texts"}
        aliases: {$ref: "#/components/schemas/Texts"}
        tags: {$ref: "#/components/schemas/Texts"}
        public: {type: boolean}

    UploadLink:
      type: object
      required: [present, url]
      properties:
        present: {type: boolean}
        url: {type: string}

    Plan:
      type: object
      description: |
        At most one of fromImage, fromTemplate and fromArchive; with none, it is `base`.
        fromArchive is Hutch's own: the hash of an uploaded image or root directory.
      properties:
        fromImage: {$ref: "#/components/schemas/Text"}
        fromTemplate: {$ref: "#/components/schemas/Text"}
        fromArchive: {$ref: "#/components/schemas/Text"}
        fromImageRegistry: {$ref: "#/components/schemas/Registry"}
        steps: {type: array, items: {$ref: "#/components/schemas/Step"}}
        startCmd: {$ref: "#/components/schemas/Text"}
        readyCmd: {$ref: "#/components/schemas/Text"}
        force: {$ref: "#/components/schemas/Flag"}

    Registry:
      type: object
      required: [type]
      properties:
        type: {type: string, description: "`registry`, `aws` or `gcp`."}
        username: {$ref: "#/components/schemas/Text"}
        password: {$ref: "#/components/schemas/Text"}
        awsAccessKeyId: {$ref: "#/components/schemas/Text"}
        awsSecretAccessKey: {$ref: "#/components/schemas/Text"}
        awsRegion: {$ref: "#/components/schemas/Text"}
        serviceAccountJson: {$ref: "#/components/schemas/Text"}

    Step:
      type: object
      description: forceUpload, resolveSymlinks and gzip are the client's own business.
      required: [type]
      properties:
        type: {type: string, description: "`RUN`, `COPY`, `ENV`, `WORKDIR` or `USER`."}
        args: {$ref: "#/components/schemas/Texts"}
        filesHash: {$ref: "#/components/schemas/Text"}
        force: {$ref: "#/components/schemas/Flag"}
        forceUpload: {type: boolean}
        resolveSymlinks: {type: boolean}
        gzip: {type: boolean}

    BuildStatus:
      type: object
      required: [templateID, buildID, status, logs, logEntries]
      properties:
        templateID: {type: string}
        buildID: {type: string}
        status: {type: string, description: "`waiting`, `building`, `ready` or `error`."}
        logs: {$ref: "#/components/schemas/Texts"}
        logEntries: {type: array, items: {$ref: "#/components/schemas/LogEntry"}}
        reason: {$ref: "#/components/schemas/Reason"}

    Reason:
      type: object
      required: [message, step]
      properties:
        message: {type: string}
        step: {type: string, description: "`base`, a step's number from 1, or `finalize`."}

    LogEntry:
      type: object
      required: [timestamp, level, message, step]
      properties:
        timestamp: {$ref: "#/components/schemas/Time"}
        level: {type: string}
        message: {type: string}
        step: {type: string}

    Template:
      type: object
      description: Hutch counts no spawns and has no user accounts, so those fields are zero or null.
      required: [templateID, buildID, buildStatus, buildCount, names, aliases, public, cpuCount, memoryMB, diskSizeMB,
        envdVersion, createdAt, updatedAt, createdBy, lastSpawnedAt, spawnCount]
      properties:
        templateID: {type: string}
        buildID: {type: string}
        buildStatus: {type: string}
        buildCount: {type: integer}
        names: {$ref: "#/components/schemas/Texts"}
        aliases: {$ref: "#/components/schemas/Texts"}
        public: {type: boolean}
        cpuCount: {type: integer}
        memoryMB: {type: integer}
        diskSizeMB: {type: integer}
        envdVersion: {type: string}
        createdAt: {$ref: "#/components/schemas/Time"}
        updatedAt: {$ref: "#/components/schemas/Time"}
        createdBy: {type: string, nullable: true}
        lastSpawnedAt: {type: string, format: date-time, nullable: true}
        spawnCount: {type: integer}

    TemplateWithBuilds:
      type: object
      required: [templateID, names, aliases, public, builds, createdAt, updatedAt, lastSpawnedAt, spawnCount]
      properties:
        templateID: {type: string}
        names: {$ref: "#/components/schemas/Texts"}
        aliases: {$ref: "#/components/schemas/Texts"}
        public: {type: boolean}
        builds: {type: array, items: {$ref: "#/components/schemas/Build"}}
        createdAt: {$ref: "#/components/schemas/Time"}
        updatedAt: {$ref: "#/components/schemas/Time"}
        lastSpawnedAt: {type: string, format: date-time, nullable: true}
        spawnCount: {type: integer}

    TemplateDetail:
      type: object
      required: [templateID, names, public, isDefault, buildStatus, buildCount, createdAt, updatedAt, createdBy, lastSpawnedAt, spawnCount]
      properties:
        templateID: {type: string}
        names: {$ref: "#/components/schemas/Texts"}
        public: {type: boolean}
        isDefault: {type: boolean, description: It is built in.}
        buildStatus: {type: string, description: "Of the newest build that has the default tag, or was to get it."}
        buildCount: {type: integer}
        defaultBuild: {$ref: "#/components/schemas/Build"}
        createdAt: {$ref: "#/components/schemas/Time"}
        updatedAt: {$ref: "#/components/schemas/Time"}
        createdBy: {type: string, nullable: true}
        lastSpawnedAt: {type: string, format: date-time, nullable: true}
        spawnCount: {type: integer}

    Build:
      type: object
      required: [buildID, status, tags, cpuCount, memoryMB, diskSizeMB, envdVersion, createdAt, updatedAt]
      properties:
        buildID: {type: string}
        status: {type: string}
        tags: {$ref: "#/components/schemas/Texts"}
        finishedAt: {$ref: "#/components/schemas/Time"}
        cpuCount: {type: integer}
        memoryMB: {type: integer}
        diskSizeMB: {type: integer}
        envdVersion: {type: string}
        createdAt: {$ref: "#/components/schemas/Time"}
        updatedAt: {$ref: "#/components/schemas/Time"}

    Update:
      type: object
      properties:
        public: {type: boolean}

    Names:
      type: object
      required: [names]
      properties:
        names: {$ref: "#/components/schemas/Texts"}

    Pruned:
      type: object
      required: [builds]
      properties:
        builds: {type: integer, description: How many were removed.}

    Found:
      type: object
      required: [templateID, public]
      properties:
        templateID: {type: string}
        public: {type: boolean}

    Assignment:
      type: object
      required: [target, tags]
      properties:
        target: {type: string}
        tags: {$ref: "#/components/schemas/Texts"}

    Assigned:
      type: object
      required: [buildID, tags]
      properties:
        buildID: {type: string}
        tags: {$ref: "#/components/schemas/Texts"}

    Removal:
      type: object
      required: [name, tags]
      properties:
        name: {type: string}
        tags: {$ref: "#/components/schemas/Texts"}

    Tag:
      type: object
      required: [tag, buildID, createdAt]
      properties:
        tag: {type: string}
        buildID: {type: string}
        createdAt: {$ref: "#/components/schemas/Time"}
