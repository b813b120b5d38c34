# One image for every service. From the repository's root:
#   docker build -f deploy/Dockerfile -t backstay .
ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS build
# Add documents, speech or speech-voices, with commas, for the optional services.
ARG EXTRAS=temporal
WORKDIR /source
COPY . .
RUN python -m venv /opt/backstay \
 && /opt/backstay/bin/pip install --no-cache-dir -c constraints.txt ".[${EXTRAS}]" \
 && install -m 644 constraints.txt /opt/backstay/
# No service downloads anything, so the embedding model comes with the image.
RUN /opt/backstay/bin/backstay fetch-model /opt/backstay/embedding
# And so do the default models of the optional services.
RUN /opt/backstay/bin/backstay init /tmp/starter \
 && BACKSTAY_EMBEDDINGS=false BACKSTAY_CACHE_DIR=/opt/backstay/models \
    /opt/backstay/bin/backstay models pull /tmp/starter

FROM ${PYTHON_IMAGE}
# As process 1, a service would ignore SIGTERM while it starts, and reap no orphan of a tool.
RUN apt-get update \
 && apt-get install -y --no-install-recommends bubblewrap tini \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --no-create-home --home-dir /tmp backstay \
 && install -d -o backstay -g backstay -m 700 /artifacts
COPY --from=build /opt/backstay /opt/backstay
ENV PATH=/opt/backstay/bin:$PATH PYTHONUNBUFFERED=1 BACKSTAY_EMBEDDING_DIR=/opt/backstay/embedding
ENV BACKSTAY_CACHE_DIR=/opt/backstay/models BACKSTAY_OFFLINE=true
# A smoke test. It also leaves the standard library's bytecode, which a service cannot write.
RUN backstay init /tmp/starter && backstay check /tmp/starter && rm -r /tmp/starter
# Volumes aside, /tmp is the one writable place, whichever uid the platform assigns.
ENV HOME=/tmp
# A number, so that Kubernetes can tell that it is not root.
USER 10001:10001
ENTRYPOINT ["tini", "--", "backstay"]
CMD ["--help"]
