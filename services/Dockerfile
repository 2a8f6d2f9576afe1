# The image of every container of a stack. What changes least comes first.
FROM python:3.11-slim-bookworm

# What a responder expects of a shell.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends curl iproute2 less nano procps \
    && rm -rf /var/lib/apt/lists/*

COPY host/requirements.txt /tmp/
RUN pip install --no-cache-dir --requirement /tmp/requirements.txt && rm /tmp/requirements.txt

COPY host/packages.py /tmp/
RUN python /tmp/packages.py /usr/local/servers && rm -rf /tmp/packages.py /root/.cache

# The official image ships no bytecode, and a read-only root could not keep any.
RUN python -m compileall -q -x '/tests?/|/lib2to3/' "$(python -c 'import sysconfig; print(sysconfig.get_path("stdlib"))')"

# The stack's folder is mounted at /stack. The links give a shell the paths that the other actions show.
RUN cd / && mkdir -p stack/etc stack/opt/.network stack/var/log stack/var/lib/edge \
        stack/run/links stack/run/cache stack/run/db stack/run/replica \
    && rm -rf opt var/log && ln -s /stack/opt opt && ln -s /stack/var/log var/log \
    && for name in nginx postgresql redis; do ln -s /stack/etc/$name etc/$name; done

ENV PYTHONPATH=/usr/local/app PATH=$PATH:/usr/local/servers/bin:/usr/local/servers/sbin HOME=/tmp
COPY . /usr/local/app/warroom/services
RUN chmod -R a+rX /usr/local/app && python -m compileall -q /usr/local/app \
    && cd /usr/local/app/warroom/services && for app in */app.py; do ln -s /stack/etc/${app%/*} /etc/${app%/*}; done \
    && for client in psql redis-cli; do install host/client.sh /usr/local/bin/$client; done
USER 65534:65534
ENTRYPOINT ["python", "-m", "warroom.services.host.init"]
