package integration

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	awsKeyID  = "AKIDTEST"
	awsSecret = "s3cr3t-of-the-test"
)

var signature = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=` + awsKeyID + `/(\d{8}/eu-west-1/es/aws4_request), SignedHeaders=(\S+), Signature=(\w+)$`)

// isSigned checks a signature as AWS's documentation says that the service does, without the SDK.
func isSigned(x *exchange) bool {
	match := signature.FindStringSubmatch(x.request.Header.Get("Authorization"))
	if match == nil || x.request.Header.Get("X-Amz-Security-Token") != "" {
		return false
	}
	scope, signed, given := match[1], match[2], match[3]
	escape := func(text string) string { return strings.ReplaceAll(url.QueryEscape(text), "+", "%20") }
	hash := func(text string) string {
		sum := sha256.Sum256([]byte(text))
		return hex.EncodeToString(sum[:])
	}
	lines := []string{
		x.request.Method,
		strings.ReplaceAll(escape(x.request.URL.EscapedPath()), "%2F", "/"),
		strings.ReplaceAll(x.request.URL.Query().Encode(), "+", "%20"),
	}
	headers := x.request.Header.Clone()
	headers.Set("Host", x.request.Host)
	for name := range strings.SplitSeq(signed, ";") {
		lines = append(lines, name+":"+strings.Join(headers.Values(name), ","))
	}
	lines = append(lines, "", signed, hash(x.body))
	toSign := strings.Join([]string{"AWS4-HMAC-SHA256", headers.Get("X-Amz-Date"), scope, hash(strings.Join(lines, "\n"))}, "\n")

	key := []byte("AWS4" + awsSecret)
	for _, part := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}
	return hex.EncodeToString(key) == given
}

// withAWS gives a process static keys, and closes the SDK's other sources of credentials.
func (p *process) withAWS(env ...string) *process {
	missing := p.site.path("none")
	return p.with(
		"AWS_EC2_METADATA_DISABLED=true", "AWS_CONFIG_FILE="+missing, "AWS_SHARED_CREDENTIALS_FILE="+missing,
		"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI=", "AWS_CONTAINER_CREDENTIALS_FULL_URI=", "AWS_WEB_IDENTITY_TOKEN_FILE=",
		"AWS_PROFILE=", "AWS_DEFAULT_PROFILE=", "AWS_DEFAULT_REGION=", "AWS_SESSION_TOKEN=",
		"AWS_ACCESS_KEY_ID="+awsKeyID, "AWS_SECRET_ACCESS_KEY="+awsSecret, "AWS_REGION=eu-west-1", "CREATEONCE_AWS_SIGV4=true",
	).with(env...)
}

// behind returns the site as seen through a gateway that forbids what allows does not.
func (s *site) behind(allows func(*exchange) bool) *site {
	through := *s
	through.url = s.gateway(func(x *exchange) {
		if !allows(x) {
			http.Error(x, `{"message":"not allowed"}`, http.StatusForbidden)
			return
		}
		x.request.Header.Del("Authorization")
		x.pass()
	})
	return &through
}

// listening starts a serve command, and returns the site as seen through it.
func (p *process) listening() *site {
	p.Args = append(p.Args, "--listen", "127.0.0.1:0")
	p.start()
	p.site.t.Cleanup(p.kill)
	through := *p.site
	through.url = "http://" + p.prints(`serving clients" address=(\S+)\n`)
	return &through
}

func TestSigningForAWSOnALoopbackGateway(t *testing.T) {
	s := newSite(t)
	aws := s.behind(isSigned)
	aws.command("init", "--indices", "~-*").withAWS().exits(0)
	input := s.file("in", events(3)...)
	aws.importInto("<~-{now/d}>", input).withAWS().exits(0)
	aws.command("audit", "--aws-region", "eu-west-1").withAWS("AWS_REGION=us-east-1").exits(0)

	for cause, env := range map[string][]string{
		"403":                      {"AWS_SECRET_ACCESS_KEY=s3cr3t-but-wrong"},
		"needs a region":           {"AWS_REGION="},
		"found no AWS credentials": {"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="},
		"choose one":               {"CREATEONCE_API_KEY=s3cr3t"},
	} {
		printed := aws.importInto("~-1", input).withAWS(env...).exits(2).stderr.String()
		require.Contains(t, printed, cause)
		require.NotContains(t, printed, "s3cr3t")
	}

	proxy := aws.command("serve", "--own-identity").withAWS().listening()
	proxy.do("PUT /~-1/_create/a%2Fb%20c?refresh=true", `{}`)
	status, _ := proxy.try(http.MethodPut, "/~-2/_create/id-0", `{}`)
	require.Equal(t, http.StatusConflict, status)
	require.EqualValues(t, 1, proxy.do("POST /~-1*/_count?q=*:*%20OR%20x", "").Get("count").Int())
	s.requireUnique(4)
}

func TestBodiesThatPassThroughASignerAreCounted(t *testing.T) {
	s := importing(t)
	s.do("PUT /~-1")
	server := s.behind(isSigned).command("serve", "--own-identity", "--metrics-listen", "127.0.0.1:0",
		"--max-body-bytes", "1000000", "--max-in-flight-bytes", "1200000").withAWS()
	proxy := server.listening()
	observer := "http://" + server.prints(`serving metrics" address=(\S+)\n`)
	query := `{"query":{"match_all":{}}}` + strings.Repeat(" ", 700_000)
	require.Equal(t, http.StatusOK, proxy.status("POST /~-1/_search", query))
	zipped, _ := proxy.ask("POST /~-1/_search", gzipText(query), http.Header{"Content-Encoding": {"gzip"}})
	require.Equal(t, http.StatusOK, zipped.StatusCode)

	stalled, err := new(net.Dialer).DialContext(t.Context(), "tcp", strings.TrimPrefix(proxy.url, "http://"))
	require.NoError(t, err)
	t.Cleanup(func() { _ = stalled.Close() })
	_, err = fmt.Fprintf(stalled, "POST /%s/_search HTTP/1.1\r\nHost: proxy\r\nContent-Length: 1000000\r\n\r\n%s", s.name("~-1"), query)
	require.NoError(t, err)
	holdsMost := regexp.MustCompile(`createonce_in_flight_bytes 6\d{5}\n`)
	s.eventually(func() bool { return holdsMost.MatchString(metricsAt(t, observer)) })
	require.Equal(t, http.StatusTooManyRequests, proxy.status("POST /~-1/_search", query))
	require.Equal(t, http.StatusOK, proxy.status("GET /~-1/_count", ""))

	require.NoError(t, stalled.Close())
	s.eventually(func() bool { return proxy.status("POST /~-1/_search", query) == http.StatusOK })
}

func TestServeLendsItsIdentityOnlyWhenToldTo(t *testing.T) {
	s := importing(t)
	secured := s.behind(func(x *exchange) bool {
		return x.request.Header.Get("Authorization") == "ApiKey own" && x.request.Header.Get("Es-Security-Runas-User") == ""
	})
	require.Contains(t, secured.command("serve", "--own-identity").exits(2).stderr.String(), "needs a user")

	proxy := secured.command("serve", "--own-identity").with("CREATEONCE_API_KEY=own").listening()
	caller := http.Header{"Authorization": {"ApiKey other"}}
	created, _ := send(t, http.MethodPut, proxy.url+s.name("/~-1/_create/a"), `{}`, caller)
	require.Equal(t, http.StatusCreated, created.StatusCode)
	caller.Set("Es-Security-Runas-User", "other")
	passed, _ := send(t, http.MethodGet, proxy.url+s.name("/~-1/_count"), "", caller)
	require.Equal(t, http.StatusOK, passed.StatusCode)
}
