openapi: 3.0.3
info:
  title: The payonce standard protocol
  version: "1"
  license:
    name: MIT
  description: |
    What `payonce.Standard` speaks and `paytest` serves. Bodies are JSON, and both sides
    ignore fields that they do not know. Amounts are integers in ISO 4217 minor units.

    ## Idempotency

    Every POST carries an `Idempotency-Key`. Keys belong to the authenticated account, span
    all endpoints, and are kept for at least 24 hours after their request ends. After that,
    the same key runs as a new request.

    | The key is | Answer |
    |---|---|
    | missing, repeated or too long | 400; nothing runs |
    | new | the request runs to its end, even if the caller hangs up |
    | in use by a request that is still running | 409; resend unchanged, later |
    | used, by the same method, path, query and body bytes | the first status and body, with `Idempotent-Replayed: true` |
    | used or in use by any other request | 422; nothing runs, and the first result stands |

    A replay shows the object as it was. Read it afresh if its status was not final.

    Successes, declines, refusals that depend on a charge's state, and 500s are stored under
    the key. A 400 `invalid`, 401, 404, 409, 422, 429 or 503 `unavailable` is not: that request
    did nothing, which says nothing of an earlier one under the same key. Any other 5xx, and
    any lost or unreadable reply, means that the request may have run.

    Reads and lists do not lag: they show every write that has been answered.

    ## Webhooks

    Events are POSTed as [Standard Webhooks](https://www.standardwebhooks.com), with an `Event`
    as the body. `webhook-signature` holds `v1,` and the base64 HMAC-SHA256 of
    `<webhook-id>.<webhook-timestamp>.<body>`, keyed by the base64-decoded part of the secret
    after `whsec_`. An event is resent under one `webhook-id` until it gets a 2xx. Events can
    come late, twice and in any order, and one change can raise two.
security:
  - apiKey: []
paths:
  /v1/charges:
    post:
      operationId: createCharge
      summary: Charge a payment method, or hold the money.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/ChargeRequest" }
      responses:
        "200": { $ref: "#/components/responses/Charge" }
        "201": { $ref: "#/components/responses/Charge" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "402": { $ref: "#/components/responses/Declined" }
        "409": { $ref: "#/components/responses/InProgress" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "503": { $ref: "#/components/responses/Unavailable" }
        "5XX": { $ref: "#/components/responses/Unknown" }
    get:
      operationId: findCharges
      summary: List an order's charges, failed ones too, newest first.
      parameters:
        - { name: namespace, in: query, required: true, schema: { type: string, minLength: 1 } }
        - { name: order_id, in: query, required: true, schema: { type: string, minLength: 1 } }
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/StartingAfter"
      responses:
        "200":
          description: One page. Namespaces and order IDs are compared exactly.
          content:
            application/json:
              schema:
                type: object
                required: [data, has_more]
                properties:
                  data: { type: array, items: { $ref: "#/components/schemas/Charge" } }
                  has_more: { type: boolean }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "5XX": { $ref: "#/components/responses/ReadFailed" }
  /v1/charges/{id}:
    get:
      operationId: getCharge
      summary: Read a charge.
      parameters:
        - $ref: "#/components/parameters/ID"
      responses:
        "200": { $ref: "#/components/responses/Charge" }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "5XX": { $ref: "#/components/responses/ReadFailed" }
  /v1/charges/{id}/capture:
    post:
      operationId: captureCharge
      summary: Take all or part of an authorised charge, and release the rest.
      parameters:
        - $ref: "#/components/parameters/ID"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/json:
            schema:
              type: object
              description: With no amount, all is taken. A currency must be the charge's own.
              properties:
                amount: { $ref: "#/components/schemas/Amount" }
                currency: { $ref: "#/components/schemas/Currency" }
      responses: &step
        "200": { $ref: "#/components/responses/Charge" }
        "201": { $ref: "#/components/responses/Charge" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/InProgress" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "503": { $ref: "#/components/responses/Unavailable" }
        "5XX": { $ref: "#/components/responses/Unknown" }
  /v1/charges/{id}/cancel:
    post:
      operationId: cancelCharge
      summary: Release a charge that is authorised or awaits the shopper.
      parameters:
        - $ref: "#/components/parameters/ID"
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        content:
          application/json:
            schema: { type: object }
            example: {}
      responses: *step
  /v1/refunds:
    post:
      operationId: createRefund
      summary: Return all or part of a succeeded charge.
      description: A charge's pending and succeeded refunds never add up to more than was captured.
      parameters:
        - $ref: "#/components/parameters/IdempotencyKey"
      requestBody:
        required: true
        content:
          application/json:
            schema: { $ref: "#/components/schemas/RefundRequest" }
      responses:
        "200": { $ref: "#/components/responses/Refund" }
        "201": { $ref: "#/components/responses/Refund" }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "404": { $ref: "#/components/responses/NotFound" }
        "409": { $ref: "#/components/responses/InProgress" }
        "422": { $ref: "#/components/responses/KeyReused" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "503": { $ref: "#/components/responses/Unavailable" }
        "5XX": { $ref: "#/components/responses/Unknown" }
    get:
      operationId: findRefunds
      summary: List a charge's refunds, newest first.
      parameters:
        - { name: charge_id, in: query, required: true, schema: { type: string, minLength: 1 } }
        - $ref: "#/components/parameters/Limit"
        - $ref: "#/components/parameters/StartingAfter"
      responses:
        "200":
          description: One page.
          content:
            application/json:
              schema:
                type: object
                required: [data, has_more]
                properties:
                  data: { type: array, items: { $ref: "#/components/schemas/Refund" } }
                  has_more: { type: boolean }
        "400": { $ref: "#/components/responses/Invalid" }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "5XX": { $ref: "#/components/responses/ReadFailed" }
  /v1/refunds/{id}:
    get:
      operationId: getRefund
      summary: Read a refund.
      parameters:
        - $ref: "#/components/parameters/ID"
      responses:
        "200": { $ref: "#/components/responses/Refund" }
        "401": { $ref: "#/components/responses/Unauthenticated" }
        "404": { $ref: "#/components/responses/NotFound" }
        "429": { $ref: "#/components/responses/RateLimited" }
        "5XX": { $ref: "#/components/responses/ReadFailed" }
components:
  securitySchemes:
    apiKey: { type: http, scheme: bearer }
  parameters:
    ID:
      { name: id, in: path, required: true, schema: { type: string } }
    IdempotencyKey:
      name: Idempotency-Key
      in: header
      required: true
      description: Sent unquoted, and usually a UUID. The same key in double quotes is the same key.
      schema: { type: string, minLength: 1, maxLength: 255 }
    Limit:
      name: limit
      in: query
      description: The most objects to return. A page may hold fewer; only `has_more` ends a list.
      schema: { type: integer, minimum: 1, maximum: 100, default: 100 }
    StartingAfter:
      name: starting_after
      in: query
      description: The ID of the last object on the page before.
      schema: { type: string }
  headers:
    Replayed:
      description: Present on every stored reply that is sent again, and on no other.
      schema: { type: string, enum: ["true"] }
    RequestID:
      description: Names this request in the gateway's logs.
      schema: { type: string }
    RetryAfter:
      description: The least time to wait, in seconds or as an HTTP date.
      schema: { type: string }
  responses:
    Charge:
      description: The charge. Only `succeeded` and `authorized` mean that the money is secured.
      headers: &storable
        Idempotent-Replayed: { $ref: "#/components/headers/Replayed" }
        Request-Id: { $ref: "#/components/headers/RequestID" }
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Charge" }
    Refund:
      description: The refund.
      headers: *storable
      content:
        application/json:
          schema: { $ref: "#/components/schemas/Refund" }
    Invalid:
      description: >-
        No money moved. Code `invalid` is a malformed request or key. Codes `invalid_state`,
        `amount_too_large` and `currency_mismatch` depend on the charge, and are stored under the key.
      headers: *storable
      content: &problem
        application/problem+json:
          schema: { $ref: "#/components/schemas/Problem" }
    Unauthenticated:
      description: Code `unauthenticated`. The API key is missing or wrong.
      content: *problem
    Declined:
      description: Code `card_declined`. This is final, and no money moved. Another card takes another key.
      headers: *storable
      content:
        application/problem+json:
          schema:
            allOf:
              - $ref: "#/components/schemas/Problem"
              - type: object
                required: [decline_code, charge]
                properties:
                  decline_code: { type: string, example: insufficient_funds }
                  charge: { $ref: "#/components/schemas/Charge" }
    NotFound:
      description: Code `not_found`. There is no such charge or refund.
      content: *problem
    InProgress:
      description: Code `in_progress`. A request under this key is still running.
      headers: &later
        Retry-After: { $ref: "#/components/headers/RetryAfter" }
      content: *problem
    KeyReused:
      description: Code `key_reused`. The key was first used with another request, which may have moved money.
      content: *problem
    RateLimited:
      description: Code `rate_limited`. This request did not run.
      headers: *later
      content: *problem
    Unavailable:
      description: With code `unavailable`, this request did not run. With any other, it may have.
      headers: *later
      content: *problem
    Unknown:
      description: >-
        The request may have run. Code `outcome_unknown` says that no resend will tell:
        look the order up.
      headers: *storable
      content: *problem
    ReadFailed:
      description: The read failed, and can be repeated.
      content: *problem
  schemas:
    Amount:
      type: integer
      format: int64
      minimum: 1
      description: In ISO 4217 minor units. 1999 is USD 19.99, but JPY 1,999.
    Currency:
      type: string
      pattern: "^[A-Za-z]{3}$"
      description: An ISO 4217 code. It is sent in upper case and accepted in any.
    ChargeRequest:
      type: object
      required: [namespace, amount, currency, payment_method]
      properties:
        namespace: { type: string, minLength: 1, description: One shop in one environment. }
        order_id: { type: string, description: The merchant's ID. A charge without one cannot be listed. }
        amount: { $ref: "#/components/schemas/Amount" }
        currency: { $ref: "#/components/schemas/Currency" }
        payment_method: { type: string, minLength: 1, description: "A token, never a card number." }
        capture: { type: boolean, default: true, description: False holds the money for a later capture or cancel. }
        customer: { type: string }
        description: { type: string }
        metadata: { type: object, additionalProperties: { type: string } }
        off_session: { type: boolean, description: The shopper is not there to authenticate. }
        return_url: { type: string, description: Where the shopper lands after a redirect. }
      example:
        { namespace: acme-live, order_id: "1001", amount: 1999, currency: USD, payment_method: pm_card_visa, capture: true }
    Charge:
      type: object
      required: [id, namespace, status, amount, currency]
      properties:
        id: { type: string }
        namespace: { type: string }
        order_id: { type: string, description: Present if the request had one. }
        status:
          type: string
          enum: [succeeded, authorized, pending, requires_action, failed, canceled]
          description: "`succeeded`, `failed` and `canceled` are final. A refund leaves the status as it is."
        amount: { $ref: "#/components/schemas/Amount" }
        currency: { $ref: "#/components/schemas/Currency" }
        amount_captured: { type: integer, format: int64, minimum: 0 }
        amount_refunded: { type: integer, format: int64, minimum: 0 }
        created: { type: integer, format: int64, description: Unix seconds. }
        idempotency_key: { type: string, description: The key that the charge was created under. }
        decline_code: { type: string, description: Why the charge failed. }
        action:
          type: object
          description: What the shopper must do while the status is `requires_action`. Keep it out of logs.
          required: [type]
          properties:
            type: { type: string, example: redirect_to_url }
            url: { type: string }
            client_secret: { type: string }
    RefundRequest:
      type: object
      required: [charge_id, refund_id, amount, currency]
      properties:
        charge_id: { type: string, minLength: 1 }
        refund_id: { type: string, minLength: 1, description: "The merchant's ID, such as a return number." }
        amount: { $ref: "#/components/schemas/Amount" }
        currency: { $ref: "#/components/schemas/Currency" }
    Refund:
      type: object
      required: [id, charge_id, status, amount, currency]
      properties:
        id: { type: string }
        charge_id: { type: string }
        refund_id: { type: string, description: Absent from a refund that was not made through this API. }
        status:
          type: string
          enum: [succeeded, pending, failed]
          description: A `refund.failed` event reports the rare refund that fails after it has succeeded.
        amount: { $ref: "#/components/schemas/Amount" }
        currency: { $ref: "#/components/schemas/Currency" }
    Dispute:
      type: object
      required: [id, charge_id, status, amount, currency]
      properties:
        id: { type: string }
        charge_id: { type: string }
        status: { type: string, example: needs_response }
        amount: { $ref: "#/components/schemas/Amount" }
        currency: { $ref: "#/components/schemas/Currency" }
    Event:
      type: object
      description: A webhook's body. Acknowledge an event of any other type, and ignore it.
      required: [type, data]
      properties:
        type:
          type: string
          description: "`charge.<status>`, `refund.<status>` or `dispute.<status>`."
          example: charge.succeeded
        timestamp: { type: string, format: date-time }
        data:
          description: The object that the type names, as it was then.
          anyOf:
            - $ref: "#/components/schemas/Charge"
            - $ref: "#/components/schemas/Refund"
            - $ref: "#/components/schemas/Dispute"
    Problem:
      type: object
      description: An RFC 9457 problem.
      required: [code]
      properties:
        code: { type: string, description: What programs decide on. }
        title: { type: string }
        detail: { type: string }
        status: { type: integer }
