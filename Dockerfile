# One image for the daemon, the bridge and the replay tool. Redis runs from its own.
FROM python:3.12-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY events events
COPY daemon daemon
COPY replay replay
COPY cli cli
RUN python -m venv /opt/tephra && /opt/tephra/bin/pip install --no-cache-dir .

FROM python:3.12-slim
COPY --from=build /opt/tephra /opt/tephra
ENV PATH=/opt/tephra/bin:$PATH XDG_STATE_HOME=/tmp/state
USER 65532:65532
ENTRYPOINT ["tephra"]
CMD ["--help"]
