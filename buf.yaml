version: v2
modules:
  - path: proto
lint:
  use: [STANDARD]
  # The link's messages are frames of one long stream, not requests and responses.
  except: [RPC_REQUEST_STANDARD_NAME, RPC_RESPONSE_STANDARD_NAME]
breaking:
  # Programs of different releases meet on the wire, and a machine's description is stored as JSON.
  use: [WIRE_JSON]
