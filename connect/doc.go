// Package connect lets createonce use the client that a program already has: opensearch-go,
// go-elasticsearch, or any [net/http.RoundTripper]. It imports neither vendor's module.
//
// [Client] wraps a vendor's client, and keeps its nodes, credentials and signing:
//
//	reg, err := registry.Open(ctx, connect.Client(client), "createonce")
//
// [Transport] does the same for a URL and a transport.
//
// # Resends
//
// Both vendors' clients send a request again after a 502, 503, 504 or a broken connection, which could apply
// an update twice. So each write leaves once, and createonce takes an attempt to resend it for an unknown outcome.
// It follows a request by the header X-Createonce-Once. A request that never left still goes to the next node,
// and the program's other requests are retried as before.
//
// If a transport keeps its own copy of the body, as it does to compress it, a resend is noticed and cancelled,
// though it may already have left. If it also does not use net/http with the request's context, a resend is
// not noticed: turn its retries off.
package connect
