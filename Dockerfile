# Serves the environment on the local runtime, as any user and on a read-only root.
FROM python:3.11-slim-bookworm
ENV WARROOM_CACHE=/opt/warroom WARROOM_DATA=/tmp/warroom HOME=/tmp PORT=8000 PIP_NO_CACHE_DIR=1 UV_NO_CACHE=1
ENV VIRTUAL_ENV=/opt/venv PATH=/opt/venv/bin:$PATH
WORKDIR /src

COPY pyproject.toml constraints.txt ./
RUN python -m venv $VIRTUAL_ENV && pip install --quiet uv \
    && uv pip install --quiet --constraint constraints.txt --requirement pyproject.toml

COPY . .
RUN uv pip install --quiet --no-deps . \
    && python -c "from warroom.harness.runtimes import programs; programs.template()" \
    && chmod -R a+rX /opt/warroom \
    && python -c "import sys; sys.modules['gradio'] = None; import warroom.cli, warroom.env_api.server.serve, warroom.env_api.server.app" \
    && python -c "from warroom.services.host.launch import preload; preload()" \
    && rm -rf /src /tmp/* /tmp/.cache

WORKDIR /tmp
USER 1000:1000
EXPOSE 8000
HEALTHCHECK --interval=5s --start-period=60s CMD ["python", "-c", "import os, urllib.request as r; r.urlopen(f'http://127.0.0.1:{os.environ[\"PORT\"]}/health')"]
CMD ["warroom", "up", "--host", "0.0.0.0", "--open"]
