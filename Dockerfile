# The brain. This file has not been built or run: see docs/deploy.md.
FROM node:22-bookworm-slim AS build
WORKDIR /app
COPY . .
RUN npm ci

FROM node:22-bookworm-slim
WORKDIR /app
COPY --from=build /app/package.json /app/LICENSE ./
COPY --from=build /app/sandbox-profiles sandbox-profiles
COPY --from=build /app/dist dist
RUN ln -s /app/dist/brain/farhand.js /usr/local/bin/farhand && install -d -m 700 -o node -g node /data
USER node
ENV FARHAND_HOME=/data FARHAND_HTTP=0.0.0.0:7420 FARHAND_GRPC=0.0.0.0:7421
VOLUME /data
EXPOSE 7420 7421
HEALTHCHECK CMD ["node", "-e", "fetch('http://127.0.0.1:7420/readyz').then(({ ok }) => process.exit(ok ? 0 : 1))"]
CMD ["farhand", "brain"]
