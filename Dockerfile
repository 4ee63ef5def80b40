# Any image with Go, a shell and CA certificates will do, such as one from your own registry.
ARG GO_IMAGE=golang:1.26

FROM $GO_IMAGE AS build
WORKDIR /src
COPY . .
# Inside a container, loopback would be unreachable. Publish these ports only where you mean to.
RUN cli=github.com/createonce/createonce/internal/cli && \
    CGO_ENABLED=0 go build -trimpath -o /createonce \
      -ldflags "-s -w -X $cli.defaultListen=:9280 -X $cli.defaultMetricsListen=:9281" ./cmd/createonce && \
    mkdir -p /skeleton && mkdir -m 1777 /skeleton/tmp

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /createonce /createonce
# scan, audit and repair sort in /tmp, which any user may write.
COPY --from=build /skeleton /
# A number, so that Kubernetes can tell that it is not root.
USER 65534:65534
EXPOSE 9280 9281
ENTRYPOINT ["/createonce"]
CMD ["serve"]
