openapi: 3.0.3
info:
  title: lsf-dispatch queue API
  version: "1"
  description: >-
    Submits, lists and steers the tasks of the built-in queue. The Unix socket in
    the state directory needs no token; over TCP every route needs the queue's.
    Unknown fields and parameters are refused. Later versions may add fields,
    reasons and causes to replies.
servers:
  - url: /queue/v1
security:
  - token: []
paths:
  /tasks:
    post:
      operationId: submit
      summary: Queue a batch of tasks, all or none.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}
      responses:
        "201":
          description: The batch is on disk.
          content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}
        "200":
          description: The key was known, and nothing new was queued.
          content: {application/json: {schema: {$ref: "#/components/schemas/Receipt"}}}
        default: {$ref: "#/components/responses/Error"}
    get:
      operationId: list
      summary: List a page of tasks, in order of submission.
      parameters:
        - $ref: "#/components/parameters/ids"
        - $ref: "#/components/parameters/tag"
        - $ref: "#/components/parameters/batch"
        - $ref: "#/components/parameters/run"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/name_prefix"
        - {name: reason, in: query, description: "A task's reason, or for a failed one its cause or such as `exit 3`.", schema: {type: string}}
        - {name: queue, in: query, description: The queue that a task asks for or that its job is in., schema: {type: string}}
        - {name: host, in: query, description: The host of the latest attempt., schema: {type: string}}
        - {name: search, in: query, description: "In any case: a state, or part of an id, name, command or job id.", schema: {type: string}}
        - {name: newest, in: query, description: Reverse the order., schema: {type: boolean}}
        - {name: after, in: query, description: The `next` of the page before., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, default: 100, maximum: 1000}}
      responses:
        "200":
          description: One page.
          content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}
        default: {$ref: "#/components/responses/Error"}
  /tasks/{id}:
    get:
      operationId: get
      summary: Get one task.
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200":
          description: The task.
          content: {application/json: {schema: {$ref: "#/components/schemas/Task"}}}
        default: {$ref: "#/components/responses/Error"}
  /tasks/{id}/output:
    get:
      operationId: output
      summary: Read or follow the output of one attempt.
      parameters:
        - $ref: "#/components/parameters/id"
        - {name: stream, in: query, schema: {type: string, enum: [stdout, stderr, report], default: stdout}}
        - {name: attempt, in: query, description: The latest by default. The next to come may be named too., schema: {type: integer}}
        - {name: offset, in: query, description: Bytes to leave out., schema: {type: integer, format: int64}}
        - {name: follow, in: query, description: Keep sending until the attempt is over., schema: {type: boolean}}
      responses:
        "200":
          description: The bytes, which are none if the attempt has not started.
          content: {application/octet-stream: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
  /progress:
    get:
      operationId: progress
      summary: Count tasks by state, and wait for the counts to change.
      parameters:
        - $ref: "#/components/parameters/ids"
        - $ref: "#/components/parameters/tag"
        - $ref: "#/components/parameters/batch"
        - $ref: "#/components/parameters/run"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/name_prefix"
        - name: since
          in: query
          description: The `version` of an earlier reply. The answer waits until it differs, for 30 seconds at most.
          schema: {type: string}
      responses:
        "200":
          description: The counts.
          content: {application/json: {schema: {$ref: "#/components/schemas/Progress"}}}
        default: {$ref: "#/components/responses/Error"}
  /runs:
    get:
      operationId: runs
      summary: List a page of runs, and of batches that belong to none, the latest first.
      parameters:
        - $ref: "#/components/parameters/run"
        - {name: after, in: query, description: The `next` of the page before., schema: {type: string}}
        - {name: limit, in: query, schema: {type: integer, default: 100, maximum: 1000}}
      responses:
        "200":
          description: One page.
          content: {application/json: {schema: {$ref: "#/components/schemas/RunPage"}}}
        default: {$ref: "#/components/responses/Error"}
  /dry-run:
    post:
      operationId: dryRun
      summary: Refuse a batch as submitting it would, and queue nothing.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}
      responses:
        "200":
          description: It would be accepted.
          content: {application/json: {schema: {$ref: "#/components/schemas/Preview"}}}
        default: {$ref: "#/components/responses/Error"}
  /cancel:
    post:
      operationId: cancel
      summary: Cancel the unfinished tasks of a selection.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Selection"}}}
      responses:
        "200": {$ref: "#/components/responses/Change"}
        default: {$ref: "#/components/responses/Error"}
  /retry:
    post:
      operationId: retry
      summary: Queue the failed, cancelled and skipped tasks of a selection again.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Retry"}}}
      responses:
        "200": {$ref: "#/components/responses/Change"}
        default: {$ref: "#/components/responses/Error"}
  /pause:
    post:
      operationId: pause
      summary: Keep the unfinished tasks of a selection from starting.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Selection"}}}
      responses:
        "200": {$ref: "#/components/responses/Change"}
        default: {$ref: "#/components/responses/Error"}
  /resume:
    post:
      operationId: resume
      summary: End the pause of a selection's tasks.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Selection"}}}
      responses:
        "200": {$ref: "#/components/responses/Change"}
        default: {$ref: "#/components/responses/Error"}
  /defaults:
    get:
      operationId: defaults
      summary: Tell what the service's settings ask of the submit command.
      responses:
        "200":
          description: Whether shell commands are to run with pipefail.
          content: {application/json: {schema: {type: object, properties: {pipefail: {type: boolean}}}}}
        default: {$ref: "#/components/responses/Error"}
  /workers:
    get:
      operationId: workers
      summary: List the live workers, which run packed tasks.
      responses:
        "200":
          description: The workers, oldest first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Workers"}}}
        default: {$ref: "#/components/responses/Error"}
  /report:
    get:
      operationId: report
      summary: Sum up what each kind of task asked for and used.
      parameters:
        - $ref: "#/components/parameters/ids"
        - $ref: "#/components/parameters/tag"
        - $ref: "#/components/parameters/batch"
        - $ref: "#/components/parameters/run"
        - $ref: "#/components/parameters/state"
        - $ref: "#/components/parameters/name"
        - $ref: "#/components/parameters/name_prefix"
        - {name: by, in: query, description: "What makes a kind: the start of the name, the whole name, or the program.", schema: {type: string, enum: [kind, name, program], default: kind}}
      responses:
        "200":
          description: The report.
          content: {application/json: {schema: {$ref: "#/components/schemas/UsageReport"}}}
        default: {$ref: "#/components/responses/Error"}
  /on-done:
    get:
      operationId: onDone
      summary: Show the on-done command of a run or a batch or, given neither, the latest 100 that have failed.
      parameters:
        - {name: run, in: query, schema: {type: string}}
        - $ref: "#/components/parameters/batch"
      responses:
        "200":
          description: The commands.
          content: {application/json: {schema: {$ref: "#/components/schemas/OnDones"}}}
        default: {$ref: "#/components/responses/Error"}
  /limits:
    get:
      operationId: limits
      summary: List the limits.
      responses:
        "200":
          description: The limits, in order of name.
          content: {application/json: {schema: {$ref: "#/components/schemas/Limits"}}}
        default: {$ref: "#/components/responses/Error"}
    post:
      operationId: changeLimits
      summary: Make, change or lift limits, all or none.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/LimitChange"}}}
      responses:
        "200":
          description: All limits, once the change has had its effects.
          content: {application/json: {schema: {$ref: "#/components/schemas/Limits"}}}
        default: {$ref: "#/components/responses/Error"}
  /images:
    get:
      operationId: images
      summary: List the container images that are kept. There is no such route on Kubernetes.
      responses:
        "200":
          description: The images, the most recently used first.
          content: {application/json: {schema: {$ref: "#/components/schemas/Images"}}}
        default: {$ref: "#/components/responses/Error"}
  /images/pull:
    post:
      operationId: pull
      summary: Queue a task that pulls an image anew, unless one is doing so. There is no such route on Kubernetes.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Pull"}}}
      responses:
        "200":
          description: The task that pulls it.
          content: {application/json: {schema: {$ref: "#/components/schemas/Pulling"}}}
        default: {$ref: "#/components/responses/Error"}
  /modify:
    post:
      operationId: modify
      summary: Give new settings to those tasks of a selection that have not started, and take back pending jobs that no longer fit.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Modify"}}}
      responses:
        "200": {$ref: "#/components/responses/Change"}
        default: {$ref: "#/components/responses/Error"}
  /forget:
    post:
      operationId: forget
      summary: Remove the finished tasks of a selection, retired ones too, and their output.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Selection"}}}
      responses:
        "200": {$ref: "#/components/responses/Change"}
        default: {$ref: "#/components/responses/Error"}
  /backup:
    get:
      operationId: backup
      summary: A copy of the database, for `restore`. It holds environments, so only the Unix socket gives it.
      responses:
        "200":
          description: The file.
          content: {application/vnd.sqlite3: {schema: {type: string, format: binary}}}
        default: {$ref: "#/components/responses/Error"}
  /openapi.yaml:
    get:
      operationId: describe
      summary: This file.
      responses:
        "200":
          description: This file.
          content: {application/yaml: {schema: {type: string}}}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    id: {name: id, in: path, required: true, description: An id or a unique prefix., schema: {type: string}}
    ids: {name: id, in: query, description: Ids or unique prefixes., explode: false, schema: {type: array, items: {type: string}}}
    tag: {name: tag, in: query, description: Tags that must all be on a task., schema: {type: array, items: {type: string}}}
    batch: {name: batch, in: query, schema: {type: integer, format: int64}}
    run: {name: run, in: query, description: The name of a run., schema: {type: string}}
    state: {name: state, in: query, schema: {type: array, items: {$ref: "#/components/schemas/State"}}}
    name: {name: name, in: query, schema: {type: string}}
    name_prefix: {name: name_prefix, in: query, schema: {type: string}}
  responses:
    Change:
      description: What was done.
      content: {application/json: {schema: {$ref: "#/components/schemas/Change"}}}
    Error:
      description: A refusal (400, 401, 404, 405, 409, 413) or the service's own trouble (500). Nothing was changed, unless the message says that the call was accepted.
      content:
        application/json:
          schema: {type: object, required: [error], properties: {error: {$ref: "#/components/schemas/Error"}}}
  schemas:
    Text:
      description: Any bytes but NUL. Those that are not valid UTF-8 travel in base64.
      oneOf:
        - type: string
        - {type: object, required: [base64], properties: {base64: {type: string, format: byte}}}
    Texts: {type: array, items: {$ref: "#/components/schemas/Text"}}
    Path:
      description: Relative to the task's directory. %J stands for the job's id, %I for the index, and %% for a percent sign.
      allOf: [{$ref: "#/components/schemas/Text"}]
    State:
      description: A retired task was replaced in its run, or pruned. A selection has it only if it names that state, or ids.
      type: string
      enum: [waiting, queued, submitted, running, succeeded, failed, cancelled, skipped, retired]
    Request:
      type: object
      required: [command]
      properties:
        name: {type: string}
        command: {$ref: "#/components/schemas/Texts"}
        dir: {$ref: "#/components/schemas/Text"}
        env: {description: NAME=value pairs that win over the batch's., writeOnly: true, allOf: [{$ref: "#/components/schemas/Texts"}]}
        cpus: {type: integer, minimum: 0}
        milli_cpus: {type: integer, minimum: 0, description: "A fraction of CPUs, in thousandths. Give cpus too, rounded up: LSF gets that."}
        memory: {type: integer, format: int64, minimum: 0, description: Bytes.}
        scratch: {type: integer, format: int64, minimum: 0, description: Bytes.}
        gpus: {type: integer, minimum: 0}
        time_limit: {type: integer, format: int64, minimum: 0, description: Seconds.}
        queue: {type: string}
        priority: {type: integer, minimum: -1000, maximum: 1000, default: 0, description: Higher goes first.}
        tags: {type: array, maxItems: 100, items: {type: string}}
        limits:
          description: The limits within which it needs a place, each as NAME=N, which also sets the limit, or as the NAME of one that is set. Replies have only names.
          type: array
          maxItems: 10
          items: {type: string}
        retries: {type: integer, minimum: 0, maximum: 100}
        after:
          description: What must succeed first, by id or prefix, or by name within the batch or run, where `*` stands for any text. Replies have whole ids.
          type: array
          items: {type: string}
        after_any: {type: array, items: {type: string}, description: "Like `after`, for tasks that need only end, in whatever way."}
        after_tag: {type: array, items: {type: string}, description: Tags whose tasks must succeed first. Replies have their ids in `after`.}
        image: {type: string}
        preemptible: {type: boolean, description: "It may use spot nodes, and runs again if its node is lost."}
        pack: {type: boolean, description: "It runs in a worker, a job that runs many tasks in turn. The default is `Standalone.Pack`."}
        workers: {type: integer, minimum: 0, maximum: 100000, description: "The most workers for the tasks of its batch. It implies `pack`."}
        supervisor: {type: boolean, description: It is a workflow runner that waits for other tasks.}
        index: {type: integer, minimum: 0, description: "Its place in an array, from 1. It becomes LSB_JOBINDEX."}
        project: {type: string, description: "bsub's -P. This field and those after it are refused on Kubernetes."}
        user_group: {type: string, description: "bsub's -G."}
        app: {type: string, description: "bsub's -app."}
        resources: {type: array, maxItems: 100, items: {type: string}, description: "Requirements, each as bsub's -R takes it."}
        per_host: {type: integer, minimum: 0, description: "CPUs on each host. Memory, scratch and GPUs are shared evenly among the hosts."}
        spread: {type: boolean, description: LSF may put the CPUs on any hosts.}
        bsub_args: {type: array, maxItems: 100, items: {type: string}, description: Further words for bsub.}
        input_file: {$ref: "#/components/schemas/Path"}
        output_file: {$ref: "#/components/schemas/Path"}
        error_file: {$ref: "#/components/schemas/Path"}
        overwrite_output: {type: boolean, description: Otherwise output_file is added to.}
        overwrite_error: {type: boolean, description: Otherwise error_file is added to.}
    Batch:
      type: object
      required: [tasks]
      properties:
        key: {type: string, description: Makes it safe to send the same tasks again.}
        run: {type: string, description: "The run that the tasks belong to. Only those are queued that are new, changed or unsuccessful, or come after such a one."}
        prune: {type: boolean, description: Retire the tasks of the run that this batch leaves out.}
        dir: {$ref: "#/components/schemas/Text"}
        env: {$ref: "#/components/schemas/Texts"}
        umask: {type: integer, minimum: 0, maximum: 511, description: "Without it, tasks have the service's."}
        script:
          description: "A job script that every task runs. A command is then the script's name and its arguments. No #BSUB line is read here."
          allOf: [{$ref: "#/components/schemas/Text"}]
        on_done:
          description: A shell command that runs on the service's host when the batch or its run has ended, with a summary on standard input.
          allOf: [{$ref: "#/components/schemas/Text"}]
        at_once: {type: integer, minimum: 0, description: "How many of the tasks may be queued, submitted or running."}
        last_index: {type: integer, minimum: 0, description: Becomes LSB_JOBINDEX_END.}
        index_step: {type: integer, minimum: 0, description: Becomes LSB_JOBINDEX_STEP.}
        common_env: {description: NAME=value pairs that count as the start of every task's own `env`., writeOnly: true, allOf: [{$ref: "#/components/schemas/Texts"}]}
        tasks: {type: array, minItems: 1, maxItems: 1000000, items: {$ref: "#/components/schemas/Request"}}
    Preview:
      type: object
      required: [samples]
      properties:
        repeat: {type: boolean, description: "The key is known, so nothing new would be queued."}
        samples:
          description: The first task of each of up to five kinds, by what they ask of the scheduler.
          type: array
          items:
            type: object
            required: [task]
            properties:
              task: {type: integer, description: Its index in the batch.}
              command: {$ref: "#/components/schemas/Texts"}
              doubt: {type: string, description: Why the bsub command cannot be told.}
        more_kinds: {type: boolean}
        change: {$ref: "#/components/schemas/RunChange"}
        differences: {description: "For a run, the first 10,000 tasks that would not stay as they are.", type: array, items: {$ref: "#/components/schemas/Difference"}}
    RunChange:
      description: The tasks of a run, by what a submit does about them. The first four kinds run.
      type: object
      properties:
        new: {type: integer}
        changed: {type: integer}
        failed: {type: integer, description: "Unchanged, and failed, cancelled or skipped."}
        dependent: {type: integer, description: After one that runs.}
        updated: {type: integer, description: "Kept, with new tags or, not having started, new sizes or options."}
        unchanged: {type: integer}
        left_out: {type: integer, description: "Not in the submit, and kept as they are."}
        pruned: {type: integer}
        unfinished: {type: integer, description: Those of the unchanged and updated that have yet to end.}
        left_out_unsuccessful: {type: integer, description: "Those left out that failed, or were cancelled or skipped."}
    Difference:
      type: object
      required: [kind, why]
      properties:
        name: {type: string}
        task: {type: integer, description: "Its index in the batch, unless it is left out."}
        id: {type: string, description: "The task that the run has so far, if any."}
        kind: {type: string, enum: [new, changed, failed, dependent, updated, pruned]}
        why: {type: string}
    Receipt:
      type: object
      required: [batch, ids]
      properties:
        batch: {type: integer, format: int64, description: Zero if a run needed no new task.}
        ids: {type: array, items: {type: string}, description: "One for each task, in order. In a run, some may be of earlier batches."}
        repeat: {type: boolean}
        change: {$ref: "#/components/schemas/RunChange"}
    Explanation:
      type: object
      required: [reason, sentence]
      properties:
        reason: {type: string}
        sentence: {type: string}
        quote: {type: string, description: The scheduler's own words.}
        help: {type: string}
        needs_person: {type: boolean}
    Task:
      allOf:
        - $ref: "#/components/schemas/Request"
        - $ref: "#/components/schemas/Explanation"
        - type: object
          required: [id, batch, state, created_at, attempts]
          properties:
            id: {type: string}
            batch: {type: integer, format: int64}
            run: {type: string}
            replaced_by: {type: string, description: "The successor of a retired task or, for an unsuccessful one outside runs, a newer task of the same name."}
            state: {$ref: "#/components/schemas/State"}
            cancelling: {type: boolean, description: It was cancelled and its job is not gone yet.}
            paused: {type: boolean, description: No new attempt begins until it is resumed.}
            exit_code: {type: integer, description: Of the last attempt of a task that succeeded or failed.}
            created_at: {type: string, format: date-time}
            ended_at: {type: string, format: date-time}
            attempts: {type: array, items: {$ref: "#/components/schemas/Attempt"}}
    Attempt:
      type: object
      required: [number, created_at]
      properties:
        number: {type: integer}
        memory: {type: integer, format: int64}
        time_limit: {type: integer, format: int64}
        queue: {type: string, description: The scheduler's queue that its job was in.}
        worker: {type: string, description: "The worker that it was given to, if the task is packed."}
        job_id: {type: string}
        host: {type: string}
        created_at: {type: string, format: date-time}
        started_at: {type: string, format: date-time}
        ended_at: {type: string, format: date-time}
        exit_code: {type: integer, description: After a signal it is 128 plus the signal's number.}
        peak_memory: {type: integer, format: int64, description: Bytes that all its processes held at one time.}
        cpu_seconds: {type: number}
        cause: {type: string, description: Why it failed.}
        sentence: {type: string}
        quote: {type: string}
    Page:
      type: object
      required: [tasks]
      properties:
        tasks: {type: array, items: {$ref: "#/components/schemas/Task"}}
        next: {type: string, description: Absent from the last page.}
    Run:
      type: object
      required: [batch, created_at, counts]
      properties:
        run: {type: string, description: Absent for a batch that belongs to no run.}
        batch: {type: integer, format: int64, description: "The batch itself, or the latest that added tasks to the run."}
        label: {type: string, description: The name or command of a batch's first task.}
        created_at: {type: string, format: date-time}
        counts: {type: object, description: By state. Zeroes and retired tasks are left out., additionalProperties: {type: integer}}
    RunPage:
      type: object
      required: [runs]
      properties:
        runs: {type: array, items: {$ref: "#/components/schemas/Run"}}
        next: {type: string, description: Absent from the last page.}
    Progress:
      type: object
      required: [counts, problems, version]
      properties:
        counts: {type: object, description: "By state. Zeroes are left out, and `retired` is no part of any total.", additionalProperties: {type: integer}}
        problems: {type: array, items: {$ref: "#/components/schemas/Explanation"}}
        waits: {type: array, description: A pause or a limit that holds back some of the selection., items: {$ref: "#/components/schemas/Explanation"}}
        version: {type: string}
    Selection:
      type: object
      description: The tasks that match every field given. With no other field, `all` must be true.
      properties:
        ids: {type: array, items: {type: string}}
        tags: {type: array, items: {type: string}}
        batch: {type: integer, format: int64}
        run: {type: string}
        states: {type: array, items: {$ref: "#/components/schemas/State"}}
        name: {type: string}
        name_prefix: {type: string}
        all: {type: boolean}
    Retry:
      allOf:
        - $ref: "#/components/schemas/Selection"
        - $ref: "#/components/schemas/Settings"
        - type: object
          properties:
            succeeded: {type: boolean, description: "Redo those that succeeded too, and start over all that comes after the selected tasks."}
            replaced: {type: boolean, description: Also retry those that newer tasks of the same name have replaced.}
    Modify:
      allOf:
        - $ref: "#/components/schemas/Selection"
        - $ref: "#/components/schemas/Settings"
    Settings:
      description: What to ask for from now on, as in a Request. An absent field stays, and a list replaces the task's. The last five need the role `run`.
      type: object
      properties:
        memory: {type: integer, format: int64}
        time_limit: {type: integer, format: int64}
        cpus: {type: integer}
        milli_cpus: {type: integer}
        scratch: {type: integer, format: int64}
        gpus: {type: integer}
        priority: {type: integer}
        retries: {type: integer}
        queue: {type: string}
        per_host: {type: integer}
        project: {type: string}
        user_group: {type: string}
        app: {type: string}
        resources: {type: array, items: {type: string}}
        bsub_args: {type: array, items: {type: string}}
    Change:
      type: object
      required: [matched, changed, dependents]
      properties:
        matched: {type: integer}
        changed: {type: integer}
        dependents: {type: integer, description: Other tasks that were skipped or revived as a result.}
        replaced: {type: integer, description: "Those that a retry left alone, since newer tasks of the same name have replaced them."}
        withdrawn: {type: integer, description: Pending jobs that a modify took back.}
        started: {type: integer, description: "Those that it could not take back, since they had just started. They run on."}
    Worker:
      type: object
      required: [id, state, reason, sentence, held, done, created_at]
      properties:
        id: {type: string, description: Also the name of its job.}
        state: {type: string, enum: [queued, submitted, running]}
        reason: {type: string}
        sentence: {type: string}
        quote: {type: string}
        help: {type: string}
        needs_person: {type: boolean}
        job_id: {type: string}
        host: {type: string}
        queue: {type: string}
        task: {type: string, description: The task that it runs now.}
        held: {type: integer, description: That task and those that it is to run next.}
        done: {type: integer, description: The tasks that it has run.}
        created_at: {type: string, format: date-time}
        started_at: {type: string, format: date-time}
    Workers:
      type: object
      required: [workers]
      properties:
        workers: {type: array, items: {$ref: "#/components/schemas/Worker"}}
    UsageReport:
      type: object
      required: [kinds, total]
      properties:
        kinds: {type: array, description: In the order in which each was first submitted., items: {$ref: "#/components/schemas/Usage"}}
        total: {$ref: "#/components/schemas/Usage"}
    Usage:
      type: object
      description: Sizes are in bytes, and times in seconds. What was not measured is left out.
      required: [tasks, counts, attempts, core_hours]
      properties:
        kind: {type: string}
        tasks: {type: integer}
        counts: {type: object, description: By state. Zeroes are left out., additionalProperties: {type: integer}}
        attempts: {type: integer, description: Those whose command started.}
        waited: {description: "From a task's submit to its first start.", allOf: [{$ref: "#/components/schemas/Spread"}]}
        pending: {description: "From when an attempt was given to the scheduler to its start.", allOf: [{$ref: "#/components/schemas/Spread"}]}
        ran: {description: "This and the next five are of each task's last attempt, and of failures only in a kind with no success.", allOf: [{$ref: "#/components/schemas/Spread"}]}
        time_asked: {$ref: "#/components/schemas/Spread"}
        memory_asked: {$ref: "#/components/schemas/Spread"}
        memory_used: {$ref: "#/components/schemas/Spread"}
        cpus_asked: {$ref: "#/components/schemas/Spread"}
        cpus_used: {$ref: "#/components/schemas/Spread"}
        core_hours: {$ref: "#/components/schemas/CoreHours"}
        next_memory: {type: integer, format: int64, description: What to ask for next time.}
        next_time_limit: {type: integer, format: int64}
    Spread:
      type: object
      required: [median, max]
      properties:
        median: {type: number}
        max: {type: number}
    CoreHours:
      type: object
      required: [held, used, wasted, failed, replaced, idle]
      properties:
        held: {type: number, description: "CPUs asked for, times run time. It is `used` and `wasted` together."}
        used: {type: number, description: "The processor time of successes. Where that is not measured, or not yet, all that was held."}
        wasted: {type: number, description: The next three together.}
        failed: {type: number, description: Held by attempts that did not succeed.}
        replaced: {type: number, description: Held by tasks that a run has retired.}
        idle: {type: number, description: Held by successes and not used.}
    OnDone:
      type: object
      required: [command, state]
      properties:
        run: {type: string}
        batch: {type: integer, format: int64}
        command: {$ref: "#/components/schemas/Text"}
        state: {type: string, enum: [waiting, running, succeeded, failed]}
        started_at: {type: string, format: date-time, description: This and the rest tell of the latest time that it ran.}
        ended_at: {type: string, format: date-time}
        exit_code: {type: integer}
        sentence: {type: string}
        output: {type: string, description: The end of what it printed.}
    OnDones:
      type: object
      required: [commands]
      properties:
        commands: {type: array, items: {$ref: "#/components/schemas/OnDone"}}
    Limit:
      type: object
      required: [name, most, taken, waiting]
      properties:
        name: {type: string, description: "That of a batch's `at_once` is `batch:` and the batch's number."}
        most: {type: integer, description: "How many of its tasks may be queued, submitted or running, or 0 if it has been lifted."}
        taken: {type: integer, description: How many are.}
        waiting: {type: integer, description: How many are in line for a place.}
    Limits:
      type: object
      required: [limits]
      properties:
        limits: {type: array, items: {$ref: "#/components/schemas/Limit"}}
    LimitChange:
      type: object
      properties:
        set: {type: object, description: Numbers by name., additionalProperties: {type: integer, minimum: 1}}
        lift: {type: array, description: Limits that are to hold nothing back any more., items: {type: string}}
    Image:
      type: object
      required: [file, size, pulled_at, used_at]
      properties:
        source: {type: string, description: The URI that it came from.}
        file: {type: string}
        size: {type: integer, format: int64, description: Bytes.}
        pulled_at: {type: string, format: date-time}
        used_at: {type: string, format: date-time}
        in_use: {type: boolean}
    Images:
      type: object
      required: [images, limit]
      properties:
        images: {type: array, items: {$ref: "#/components/schemas/Image"}}
        limit: {type: integer, format: int64, description: "The most bytes that they may take, or 0 for no limit."}
    Pull:
      type: object
      required: [image]
      properties:
        image: {type: string}
        queue: {type: string, description: For the job that pulls it.}
    Pulling:
      type: object
      required: [id]
      properties:
        id: {type: string}
    Error:
      type: object
      required: [code, message]
      properties:
        code: {type: string, enum: [invalid, unauthorized, forbidden, not_found, conflict, too_large, internal]}
        message: {type: string}
        field: {type: string}
        task: {type: integer, description: The index in its batch of the task at fault.}
