openapi: 3.0.3
info:
  title: lsf-dispatch management API
  version: "1"
  description: >
    See and steer a running dispatcher. Over TCP every route needs the
    management token, or a named token of the built-in queue whose role allows
    it; the service's private Unix socket needs none. Reads are answered from
    what the service knows, and never call the scheduler or Arvados. A later
    release may add fields, reasons and causes. Only the built-in queue has the
    routes for tokens and sign-ins, and the management token works on none of them.
  license: {name: Apache-2.0}
security:
  - token: []

paths:
  /manage/v1/status:
    get:
      operationId: status
      summary: Health with its causes, and counts by state and reason
      responses:
        "200":
          description: The status.
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/history:
    get:
      operationId: history
      summary: How much work there was lately
      parameters:
        - name: seconds
          in: query
          description: How far back to go. By default, as far as is kept.
          schema: {type: integer, minimum: 1, maximum: 604800}
      responses:
        "200":
          description: At most 360 evenly spaced samples, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [samples]
                properties:
                  samples: {type: array, items: {$ref: "#/components/schemas/Sample"}}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/pause:
    post:
      operationId: pause
      summary: Start no more work, until resumed
      description: Jobs are still killed and settled. The pause outlasts a restart.
      responses:
        "204": {description: Dispatching is paused.}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/resume:
    post:
      operationId: resume
      summary: Undo a pause
      responses:
        "204": {description: Dispatching is not paused.}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/containers:
    get:
      operationId: listContainers
      summary: Containers that match every filter given
      description: In order of id for Arvados, and newest first for the built-in queue.
      parameters:
        - {name: state, in: query, schema: {$ref: "#/components/schemas/State"}}
        - {name: reason, in: query, schema: {$ref: "#/components/schemas/Reason"}}
        - {name: queue, in: query, schema: {type: string}}
        - {name: host, in: query, schema: {type: string}}
        - {name: search, in: query, description: "Part of an id, name or job id.", schema: {type: string}}
        - {name: after, in: query, description: The `next` of the page before., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 100}}
      responses:
        "200":
          description: One page.
          content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/containers/{container}:
    get:
      operationId: explainContainer
      summary: One container, with its reason, jobs and timeline
      parameters:
        - $ref: "#/components/parameters/Container"
      responses:
        "200":
          description: The container.
          content: {application/json: {schema: {$ref: "#/components/schemas/Detail"}}}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/containers/{container}/output:
    get:
      operationId: containerOutput
      summary: What a task of the built-in queue has printed
      parameters:
        - $ref: "#/components/parameters/Container"
        - {name: stream, in: query, schema: {type: string, enum: [stdout, stderr], default: stdout}}
        - name: tail
          in: query
          description: Send only this many bytes from the end.
          schema: {type: integer, minimum: 1, maximum: 1048576}
      responses:
        "200":
          description: The bytes as printed.
          content: {text/plain: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/containers/{container}/cancel:
    post:
      operationId: cancelContainer
      summary: Cancel a container
      description: Its job is killed afterwards. Arvados may start a replacement.
      parameters:
        - $ref: "#/components/parameters/Container"
      responses:
        "204": {description: The upstream has recorded that the container is over.}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/avoided-hosts:
    get:
      operationId: listAvoidedHosts
      summary: Hosts that new jobs are kept off for a while
      responses:
        "200":
          description: The hosts.
          content:
            application/json:
              schema:
                type: object
                required: [hosts]
                properties:
                  hosts: {type: array, items: {$ref: "#/components/schemas/AvoidedHost"}}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/avoided-hosts/{host}/release:
    post:
      operationId: releaseHost
      summary: Let new jobs onto an avoided host again
      parameters:
        - {name: host, in: path, required: true, schema: {type: string}}
      responses:
        "204": {description: The host is no longer avoided.}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/demand:
    get:
      operationId: demand
      summary: The work that more hosts would start
      description: >
        Jobs that pend for want of room, and the work behind them that
        Limits.PendingJobs holds back. Holds, dependencies and the scheduler's
        limits are left out. After a restart, a pending job is counted only once
        a scaler has reported.
      responses:
        "200":
          description: At most 1,000 groups, the largest first.
          content:
            application/json:
              schema:
                type: object
                required: [groups]
                properties:
                  groups:
                    type: array
                    items:
                      type: object
                      required: [need, count]
                      properties:
                        need: {$ref: "#/components/schemas/Need"}
                        count: {type: integer}
                  no_spot:
                    type: boolean
                    description: LSF.SpotResource is not set, so any job could land on a spot host.
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/supply:
    put:
      operationId: supply
      summary: A scaler's report, which replaces the one before
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Supply"}}}
      responses:
        "204": {description: The report is taken.}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/tokens:
    get:
      operationId: listTokens
      summary: The named tokens, revoked ones too, oldest first
      description: Only for the owner, through the state directory. No token allows it.
      responses:
        "200":
          description: The tokens, without their secrets.
          content:
            application/json:
              schema:
                type: object
                required: [tokens]
                properties:
                  tokens: {type: array, items: {$ref: "#/components/schemas/Token"}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: createToken
      summary: Make a named token
      description: Only for the owner. The names owner, management and queue are the service's own.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name, role]
              properties:
                name: {type: string, pattern: "^[A-Za-z0-9][A-Za-z0-9._@-]{0,63}$"}
                role: {$ref: "#/components/schemas/Role"}
      responses:
        "200":
          description: The token, which is shown only this once.
          content: {application/json: {schema: {$ref: "#/components/schemas/Grant"}}}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/tokens/{name}/revoke:
    post:
      operationId: revokeToken
      summary: End a named token, with its sign-ins and its requests under way
      description: Only for the owner. The name owner ends the owner's own sign-ins. It is safe to repeat.
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}}
      responses:
        "204": {description: The token is revoked.}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/sign-in-links:
    post:
      operationId: createSignInLink
      summary: Make a code that signs one browser in, within ten minutes
      description: >
        For the owner or a named token, but not for a sign-in. The role may be
        the caller's or less. By default it is manage, or view for a token with that role.
      requestBody:
        content:
          application/json:
            schema: {type: object, properties: {role: {$ref: "#/components/schemas/Role"}}}
      responses:
        "200":
          description: The code. The link is the page's address with `/ui/#sign-in=CODE`.
          content:
            application/json:
              schema:
                type: object
                required: [name, role, code]
                properties:
                  name: {type: string}
                  role: {$ref: "#/components/schemas/Role"}
                  code: {type: string}
                  page:
                    type: object
                    description: The service's host, and the page's port on its loopback. Only the owner is told.
                    properties: {host: {type: string}, port: {type: integer}}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/sign-in:
    post:
      operationId: signIn
      summary: Use up a link's code, which is sent as the bearer token
      responses:
        "200":
          description: A token that lasts seven days.
          content: {application/json: {schema: {$ref: "#/components/schemas/Grant"}}}
        default: {$ref: "#/components/responses/Error"}

  /manage/v1/openapi.yaml:
    get:
      operationId: openapi
      summary: This file
      responses:
        "200":
          description: The description of the API.
          content: {application/yaml: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Error"}

  /_health/ping:
    get:
      operationId: ping
      summary: Health, as Arvados's checks read it
      responses:
        "200":
          description: Also when unhealthy; read the body.
          content:
            application/json:
              schema:
                type: object
                required: [health]
                properties:
                  health: {type: string, enum: [OK, ERROR]}
                  error: {type: string}
        "401": {$ref: "#/components/responses/Refused"}
        "403": {$ref: "#/components/responses/Refused"}
        default: {$ref: "#/components/responses/Error"}

  /metrics:
    get:
      operationId: metrics
      summary: Metrics for Prometheus
      security: [{token: []}, {queryToken: []}]
      responses:
        "200":
          description: Prometheus's text format.
          content: {text/plain: {schema: {type: string}}}
        "401": {$ref: "#/components/responses/Refused"}
        "403": {$ref: "#/components/responses/Refused"}
        default: {$ref: "#/components/responses/Error"}

  /metrics.json:
    get:
      operationId: metricsJSON
      summary: The same metrics as JSON
      security: [{token: []}, {queryToken: []}]
      responses:
        "200":
          description: One item for each metric family.
          content:
            application/json:
              schema:
                type: array
                items:
                  type: object
                  required: [name, type, metric]
                  properties:
                    name: {type: string}
                    help: {type: string}
                    type: {type: string}
                    metric: {type: array, items: {type: object}}
        "401": {$ref: "#/components/responses/Refused"}
        "403": {$ref: "#/components/responses/Refused"}
        default: {$ref: "#/components/responses/Error"}

  /arvados/v1/dispatch/container:
    get:
      operationId: schedulingStatus
      summary: Why a container waits, as Arvados's controller asks it for Workbench
      description: A standby answers 404, so that the controller asks the next address.
      parameters:
        - {name: container_uuid, in: query, required: true, schema: {type: string}}
      responses:
        "200":
          description: The container's state, and the reason as text.
          content:
            application/json:
              schema:
                type: object
                required: [container, scheduling_status]
                properties:
                  container:
                    type: object
                    required: [uuid, state]
                    properties:
                      uuid: {type: string}
                      state: {type: string, enum: [Queued, Locked, Running, Complete, Cancelled]}
                  scheduling_status: {type: string}
        default: {$ref: "#/components/responses/Error"}

components:
  securitySchemes:
    token: {type: http, scheme: bearer}
    queryToken: {type: apiKey, in: query, name: api_token}

  parameters:
    Container: {name: container, in: path, required: true, description: The container's id., schema: {type: string}}

  responses:
    Error:
      description: The request failed.
      content: {application/json: {schema: {$ref: "#/components/schemas/Error"}}}
    Refused:
      description: The token is missing or wrong, in Arvados's words; or none is configured.
      content:
        text/plain: {schema: {type: string}}
        application/json: {schema: {$ref: "#/components/schemas/Error"}}

  schemas:
    Error:
      type: object
      required: [cause, error]
      properties:
        cause:
          type: string
          enum: [bad_request, no_token, wrong_token, disabled, forbidden, not_found, no_output, no_route, bad_method,
            standby, too_large, busy, failed]
        error: {type: string, description: "What went wrong, for people."}

    Role:
      type: string
      description: Each includes those before it. With run, a token can run any command as the service's user.
      enum: [view, manage, run]

    Token:
      type: object
      required: [name, role, created_at]
      properties:
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        created_at: {type: string, format: date-time}
        revoked_at: {type: string, format: date-time}

    Grant:
      type: object
      required: [name, role, token]
      properties:
        name: {type: string}
        role: {$ref: "#/components/schemas/Role"}
        token: {type: string, description: The secret.}

    State:
      type: string
      enum: [queued, locked, running, complete, cancelled, not_found]

    Reason:
      type: string
      description: One of a fixed set, listed in docs/reasons.md.
      example: cluster_busy

    Explanation:
      type: object
      required: [reason, sentence]
      properties:
        reason: {$ref: "#/components/schemas/Reason"}
        sentence: {type: string}
        quote: {type: string, description: The scheduler's or the upstream's own words.}
        help: {type: string, description: What would help.}
        needs_person: {type: boolean, description: The wait lasts until someone acts.}

    Status:
      type: object
      required: [version, upstream, scheduler, healthy, has_output, now, standby, paused, problems, counts, jobs]
      properties:
        version: {type: string}
        upstream: {type: string, enum: [arvados, standalone]}
        scheduler: {type: string, example: LSF}
        healthy: {type: boolean, description: There are no problems.}
        has_output: {type: boolean, description: Containers' output can be read.}
        now: {type: string, format: date-time, description: The service's clock.}
        caller:
          type: object
          description: Who asked. The name is the token's, and empty on the socket.
          properties: {name: {type: string}, role: {type: string, enum: [view, manage, run, owner]}}
        standby: {type: boolean, description: It does not hold the cluster lock.}
        paused: {type: boolean}
        problems: {type: array, items: {$ref: "#/components/schemas/Explanation"}}
        counts: {type: array, description: Of unfinished containers., items: {$ref: "#/components/schemas/Count"}}
        jobs: {type: object, description: "Jobs alive, by phase.", additionalProperties: {type: integer}}
        snapshot_at: {type: string, format: date-time, description: When the last good listing of jobs began.}
        upstream_at: {type: string, format: date-time, description: When the last good poll of the upstream began.}
        line: {$ref: "#/components/schemas/Explanation"}
        oldest_wait: {type: string, format: date-time, description: When the longest wait for a start began.}

    Count:
      type: object
      required: [state, reason, count]
      properties:
        state: {$ref: "#/components/schemas/State"}
        reason: {$ref: "#/components/schemas/Reason"}
        count: {type: integer}

    Sample:
      type: object
      required: [time, queued, pending, running]
      properties:
        time: {type: string, format: date-time}
        queued: {type: integer, description: Containers in the upstream's queue.}
        pending: {type: integer, description: Jobs that have not started.}
        running: {type: integer, description: Jobs running.}
        by_state:
          type: object
          description: Unfinished containers by state, or the built-in queue's tasks by theirs.
          additionalProperties: {type: integer}

    Page:
      type: object
      required: [containers]
      properties:
        containers: {type: array, items: {$ref: "#/components/schemas/Summary"}}
        next: {type: string, description: Pass it as `after`. Absent on the last page.}

    Summary:
      allOf:
        - $ref: "#/components/schemas/Explanation"
        - type: object
          required: [id, state, priority, attempt]
          properties:
            id: {type: string}
            name: {type: string}
            state: {$ref: "#/components/schemas/State"}
            priority: {type: string, description: A 64-bit integer in decimal.}
            attempt: {type: integer}
            since: {type: string, format: date-time, description: When the reason last changed.}
            queue: {type: string}
            host: {type: string}
            job_id: {type: string}

    Detail:
      allOf:
        - $ref: "#/components/schemas/Summary"
        - type: object
          required: [jobs, timeline]
          properties:
            size: {$ref: "#/components/schemas/Size"}
            jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
            timeline: {type: array, items: {$ref: "#/components/schemas/Event"}}

    Size:
      type: object
      required: [cpus, memory, scratch, gpus]
      properties:
        cpus: {type: integer}
        memory: {type: integer, format: int64, description: Bytes.}
        scratch: {type: integer, format: int64, description: Bytes.}
        gpus: {type: integer}

    Job:
      type: object
      required: [id, container, phase]
      properties:
        id: {type: string}
        container: {type: string}
        phase: {type: string, enum: [accepted, pending, running, suspended, unreachable, missing, ended]}
        wait: {type: string, description: The kind of thing that a pending job waits for., example: busy}
        text: {type: string, description: The scheduler's words on why it waits or ended.}
        queue: {type: string}
        host: {type: string}
        cause: {type: string, description: Why an ended job failed., example: memory_limit}
        peak_memory: {type: integer, format: int64, description: Bytes.}
        exit_code: {type: integer, description: Absent if 0 or unknown.}
        exit_known: {type: boolean}
        started: {type: boolean, description: The scheduler saw the container's own command begin.}

    Event:
      allOf:
        - $ref: "#/components/schemas/Explanation"
        - type: object
          required: [time, state]
          properties:
            time: {type: string, format: date-time}
            state: {$ref: "#/components/schemas/State"}

    Need:
      type: object
      required: [size, queue, preemptible]
      properties:
        size: {$ref: "#/components/schemas/Size"}
        queue: {type: string}
        preemptible: {type: boolean}

    Supply:
      type: object
      properties:
        kinds:
          description: The nodes that can be added. Work that one would hold is never too_big. They outlast a restart.
          type: array
          items:
            type: object
            required: [size, spot]
            properties:
              size: {$ref: "#/components/schemas/Size"}
              queues: {type: array, items: {type: string}, description: "With none, it serves every queue."}
              spot: {type: boolean}
        outlooks:
          description: What waiting users are told, for five minutes.
          type: array
          items:
            type: object
            required: [need, text]
            properties:
              need: {$ref: "#/components/schemas/Need"}
              text: {type: string}
        lost:
          description: Hosts whose instances are gone. Their jobs end as host_lost or, if they are preemptible, as preempted.
          type: array
          items: {type: string}

    AvoidedHost:
      type: object
      required: [host, deaths, until]
      properties:
        host: {type: string}
        deaths: {type: integer, description: Containers whose jobs died there before they started.}
        until: {type: string, format: date-time}
