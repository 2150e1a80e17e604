FROM python:3.12-slim AS build
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY service service
RUN python -m venv /opt/nearkin \
    && /opt/nearkin/bin/pip install --no-cache-dir --constraint constraints.txt '.[cluster,embed,postgresql,stats]'

FROM python:3.12-slim
COPY --from=build /opt/nearkin /opt/nearkin
RUN useradd --uid 10001 --no-create-home nearkin && install -d -o nearkin /data
# Docker publishes a port only if the server listens on every address. It then refuses to start
# without NEARKIN_API_KEY, NEARKIN_KEYS_FILE or `serve --no-auth`.
# The store, compiled kernels, models and large uploads go to the volume, so the root can be read-only.
ENV PATH=/opt/nearkin/bin:$PATH \
    NEARKIN_HOST=0.0.0.0 \
    NEARKIN_STORE=sqlite:////data/nearkin.db \
    NUMBA_CACHE_DIR=/data/kernels \
    HF_HOME=/data/models \
    TMPDIR=/data
USER 10001
VOLUME /data
EXPOSE 8000
HEALTHCHECK --start-period=180s CMD ["python", "-c", "import urllib.request as r; from nearkin.settings import Settings; r.urlopen(f\"http://127.0.0.1:{Settings().port}/health/ready\", timeout=20)"]
ENTRYPOINT ["nearkin"]
CMD ["serve"]
