# The toolbox: what images.sh and traffic.mjs need, which the lab takes from the machine.
FROM node:22-bookworm-slim
RUN apt-get update \
  && apt-get install -y --no-install-recommends busybox-static curl jq nginx-light prometheus victoria-metrics \
  && rm -rf /var/lib/apt/lists/*
CMD ["sleep", "infinity"]
