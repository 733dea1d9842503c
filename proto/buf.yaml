version: v2
lint:
  use: [STANDARD]
  # Its names are the standard's.
  ignore: [grpc]
  except:
    # Nested enums need no prefix (AIP-126), which keeps a job's JSON state as "RUNNING".
    - ENUM_VALUE_PREFIX
    # Query and StreamQuery exchange the same messages.
    - RPC_REQUEST_RESPONSE_UNIQUE
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
