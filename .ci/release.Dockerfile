# The released image. GoReleaser supplies the binaries; ../Dockerfile builds the same image from source.
FROM --platform=$BUILDPLATFORM golang:1.26 AS base
RUN mkdir /empty

FROM scratch
ARG TARGETPLATFORM
COPY --from=base /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY $TARGETPLATFORM/createonce /createonce
# scan, audit and repair sort on disk.
COPY --from=base --chown=65534:65534 /empty /tmp
USER 65534:65534
# Inside a container, loopback would be unreachable. Publish these ports only where you mean to.
ENV CREATEONCE_LISTEN=:9280 CREATEONCE_METRICS_LISTEN=:9281
EXPOSE 9280 9281
ENTRYPOINT ["/createonce"]
CMD ["serve"]
