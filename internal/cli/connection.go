package cli

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/olivere/elastic/v7"

	"github.com/createonce/createonce/registry"
)

type connection struct {
	URL          []string `default:"http://localhost:9200" help:"The engine's URL, or several with commas."`
	Username     string   `help:"User for basic auth. The password comes from CREATEONCE_PASSWORD or --password-file."`
	PasswordFile string   `placeholder:"FILE" help:"File that holds the password."`
	APIKeyFile   string   `name:"api-key-file" placeholder:"FILE" help:"File that holds an encoded API key; or set CREATEONCE_API_KEY."`
	CAFile       string   `name:"ca-file" placeholder:"FILE" help:"PEM certificates to trust instead of the system's."`
	CertFile     string   `placeholder:"FILE" help:"PEM client certificate."`
	KeyFile      string   `placeholder:"FILE" help:"PEM key of the client certificate."`
	CloudID      string   `name:"cloud-id" placeholder:"ID" help:"An Elastic Cloud deployment's Cloud ID, instead of --url."`
	AWSSigV4     bool     `name:"aws-sigv4" env:"CREATEONCE_AWS_SIGV4" help:"Sign requests for Amazon OpenSearch Service, with the AWS SDK's usual credentials."`
	AWSRegion    string   `name:"aws-region" placeholder:"REGION" help:"Region to sign for. The default is the AWS SDK's."`
}

// defaultURL repeats the default of --url, which a tag cannot take from a constant.
const defaultURL = "http://localhost:9200"

// upstream is a connection with its files read and its secrets taken out of its URLs.
type upstream struct {
	urls          []*url.URL
	authorization string
	transport     http.RoundTripper
}

// environment is what every command runs in.
type environment struct {
	console
	connection connection
	registry   string
	stdin      io.Reader
}

func (e *environment) client() (*elastic.Client, error) {
	up, err := e.connection.load()
	if err != nil {
		return nil, err
	}
	return up.client(up.authorization, up.transport)
}

func (e *environment) openRegistry(ctx context.Context) (*registry.Registry, error) {
	client, err := e.client()
	if err != nil {
		return nil, err
	}
	return registry.Open(ctx, client, e.registry)
}

func (u upstream) client(authorization string, transport http.RoundTripper) (*elastic.Client, error) {
	urls := make([]string, len(u.urls))
	for i, address := range u.urls {
		urls[i] = address.String()
	}
	headers := http.Header{}
	if authorization != "" {
		headers.Set("Authorization", authorization)
	}
	return elastic.NewSimpleClient(elastic.SetURL(urls...), elastic.SetHeaders(headers), elastic.SetHttpClient(&http.Client{
		Transport: transport,
		// A redirect would resend a write, and to a server that the user did not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}))
}

func (c connection) load() (up upstream, err error) {
	addresses, err := c.addresses()
	if err != nil {
		return up, err
	}
	var inURL *url.Userinfo
	for _, raw := range addresses {
		address, err := url.Parse(raw)
		if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
			// The text is not repeated, as it may hold a password.
			return up, errors.New("--url must look like http://host:9200 or https://host:9200")
		}
		if address.User != nil {
			inURL, address.User = address.User, nil
		}
		up.urls = append(up.urls, address)
	}
	if len(up.urls) == 0 {
		return up, errors.New("--url is empty")
	}
	if up.authorization, err = c.authorization(inURL); err != nil {
		return up, err
	}
	if up.transport, err = c.transport(up.urls[0]); err != nil {
		return up, err
	}
	switch {
	case c.AWSSigV4 && up.authorization != "":
		err = errors.New("both --aws-sigv4 and a user or an API key are given; choose one")
	case c.AWSSigV4:
		up.transport, err = newAWSSigner(c.AWSRegion, up.transport)
	case c.AWSRegion != "":
		err = errors.New("--aws-region needs --aws-sigv4")
	}
	return up, err
}

// transport presents the client certificate, if there is one, and signs nothing.
func (c connection) transport(engine *url.URL) (http.RoundTripper, error) {
	config, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	const idleConnections = 128
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     time.Minute,
		DisableCompression:  isLoopback(engine.Hostname()),
	}, nil
}

func (c connection) addresses() ([]string, error) {
	if c.CloudID == "" {
		return c.URL, nil
	}
	if !slices.Equal(c.URL, []string{defaultURL}) {
		return nil, errors.New("both --cloud-id and --url are given; choose one")
	}
	address, err := cloudURL(c.CloudID)
	return []string{address}, err
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (c connection) authorization(inURL *url.Userinfo) (string, error) {
	password, err := secret(c.PasswordFile, "CREATEONCE_PASSWORD")
	if err != nil {
		return "", err
	}
	key, err := secret(c.APIKeyFile, "CREATEONCE_API_KEY")
	if err != nil {
		return "", err
	}
	user := c.Username
	if user == "" && inURL != nil {
		user = inURL.Username()
		if given, ok := inURL.Password(); ok {
			password = given
		}
	}
	switch {
	case key != "" && user != "":
		return "", errors.New("both a user and an API key are given; choose one")
	case strings.ContainsAny(key, "\r\n"):
		return "", errors.New("the API key must be one line")
	case key != "":
		return "ApiKey " + key, nil
	case user != "" && password == "":
		return "", errors.New("--username needs a password, in CREATEONCE_PASSWORD or --password-file")
	case user != "":
		return "Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password)), nil
	case password != "":
		return "", errors.New("a password is given without --username")
	}
	return "", nil
}

func secret(file, variable string) (string, error) {
	if file == "" {
		return os.Getenv(variable), nil
	}
	text, err := os.ReadFile(file)
	return strings.TrimRight(string(withoutBOM(text)), "\r\n"), err
}

func withoutBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\ufeff")) }

func (c connection) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if c.CAFile != "" {
		pem, err := os.ReadFile(c.CAFile)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(withoutBOM(pem)) {
			return nil, fmt.Errorf("--ca-file %s holds no PEM certificate", c.CAFile)
		}
	}
	if c.CertFile != "" || c.KeyFile != "" {
		pair, err := loadKeyPair(c.CertFile, c.KeyFile)
		if err != nil {
			return nil, fmt.Errorf("--cert-file and --key-file: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}
