# From the repository's root: docker build -f ops/deploy/Dockerfile -t hyde-gateway .
FROM python:3.12-slim AS build
RUN python -m venv /opt/gateway
WORKDIR /source
COPY pyproject.toml constraints.txt README.md ./
COPY gateway gateway
RUN /opt/gateway/bin/pip install --no-cache-dir --constraint constraints.txt . \
    && /opt/gateway/bin/gateway models fetch --no-stack /opt/models \
    && chmod -R a+rX /opt/models

FROM python:3.12-slim
RUN useradd --uid 10001 --user-group --home-dir /var/lib/gateway gateway \
    && install -d -o gateway -g gateway -m 700 \
        /var/lib/gateway /var/lib/gateway/keys /var/lib/gateway/checkpoints
COPY --from=build /opt /opt
ENV PATH=/opt/gateway/bin:$PATH \
    GATEWAY_HOME=/var/lib/gateway \
    GATEWAY_MODELS_DIR=/opt/models \
    GATEWAY_OFFLINE=1
USER 10001
EXPOSE 8000
ENTRYPOINT ["gateway"]
CMD ["serve", "--host", "0.0.0.0", "--port", "8000"]
