// Package connect lets createonce use the client that a program already has: opensearch-go,
// go-elasticsearch, or any [net/http.RoundTripper]. It imports neither vendor's module.
//
// [Client] wraps a vendor's client, and keeps its nodes, credentials and signing:
//
//	reg, err := registry.Open(ctx, connect.Client(client), "createonce")
//
// [Transport] does the same for a URL and a transport.
//
// Both vendors' clients resend a request after a 502, 503 or 504 by default, which could apply an update
// twice. The clients made here stop such a resend where they can, and otherwise notice it. Either way
// createonce takes the outcome as unknown. The program's other requests are retried as before.
package connect
