# The tool host's image: Backstay's, with a project and its requirements.txt, if it has one.
#   docker build -f deploy/project.Dockerfile -t my-project path/to/project
ARG BACKSTAY_IMAGE=backstay

FROM ${BACKSTAY_IMAGE}
USER root
WORKDIR /project
COPY . .
RUN if [ -e .env ] || [ -e .backstay ]; then \
      echo "This builder ignored project.Dockerfile.dockerignore and copied secrets. Use BuildKit."; \
      exit 1; \
    fi \
 && chmod -R a+rX . \
 && if [ -f requirements.txt ]; then \
      pip install --no-cache-dir -c /opt/backstay/constraints.txt -r requirements.txt; \
    fi
USER 10001:10001
