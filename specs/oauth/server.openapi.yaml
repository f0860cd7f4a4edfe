openapi: 3.1.0
info:
  title: An OAuth 2 authorization server
  version: "1"
paths:
  /token:
    post:
      operationId: token
      requestBody:
        required: true
        content:
          application/x-www-form-urlencoded:
            schema:
              type: object
              required: [grant_type, client_id]
              properties:
                grant_type: {enum: [authorization_code, refresh_token]}
                client_id: {type: string}
                code: {type: string}
                code_verifier: {type: string}
                refresh_token: {type: string}
      responses:
        "200":
          description: New tokens. The refresh token that was sent is no longer valid.
          content:
            application/json:
              schema:
                type: object
                required: [access_token, token_type, refresh_token]
                properties:
                  access_token: {type: string}
                  token_type: {type: string}
                  expires_in: {type: integer, minimum: 0}
                  refresh_token: {type: string}
        "400":
          description: The grant is refused.
          content:
            application/json:
              schema:
                type: object
                required: [error]
                properties:
                  error: {type: string}
