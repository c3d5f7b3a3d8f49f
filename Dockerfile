FROM node:22-bookworm-slim AS build
WORKDIR /src
COPY . .
RUN npm ci --include=dev

# The bundle holds all of its dependencies.
FROM node:22-bookworm-slim
COPY --from=build /src/package.json /src/LICENSE /opt/rollout/
COPY --from=build /src/dist /opt/rollout/dist
RUN ln -s /opt/rollout/dist/rollout.js /usr/local/bin/rollout
USER 1000
WORKDIR /home/node
ENTRYPOINT ["rollout"]
