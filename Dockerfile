FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /createonce ./cmd/createonce && mkdir /empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /createonce /createonce
# scan, audit and repair sort on disk.
COPY --from=build --chown=65534:65534 /empty /tmp
USER 65534:65534
# Inside a container, loopback would be unreachable. Publish these ports only where you mean to.
ENV CREATEONCE_LISTEN=:9280 CREATEONCE_METRICS_LISTEN=:9281
EXPOSE 9280 9281
ENTRYPOINT ["/createonce"]
CMD ["serve"]
