# Which models this project may use, and who may do what. Tools and operations are in modules/.
# ${NAME} reads an environment variable, and ${NAME:-value} gives it a default.
# After a change, `backstay check .` lists any mistakes.

# A deployment is one model on one OpenAI-compatible server.
deployments:
  main:
    # The base URL, such as http://localhost:11434/v1. Runs need it; starting up does not.
    endpoint: ${MODEL_URL:-}
    model: ${MODEL_NAME:-default}
    # Always a variable, never the key itself. Your modules cannot read it.
    api_key: ${MODEL_API_KEY:-}
    # As the server is set up. For Ollama, that is its OLLAMA_CONTEXT_LENGTH.
    context_tokens: ${MODEL_CONTEXT_TOKENS:-128000}

# A model server on the internet needs HTTPS, and its host listed here. Your own network does not.
allowed_hosts: ["${MODEL_HOST:-}"]

# Operations name a route, so you can change models without touching code.
# A route lists deployments in order of preference.
routes:
  agent.fast: [main]

# A role lists the operations and tools that its holders may use; * matches anything.
# The built-in role `admin` may use them all, and counts as every role.
roles:
  member: ["shop.*"]
  reviewer: []  # Runs nothing, and approves refunds.
