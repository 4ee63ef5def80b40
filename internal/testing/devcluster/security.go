package devcluster

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/crypto/bcrypt"
)

// superuserPassword has the kinds of character that OpenSearch's image insists on.
var superuserPassword = "Aa1-" + rand.Text()

// configureSecurity writes the files that security needs, and returns its settings. Clients use plain HTTP.
func (n *Node) configureSecurity() ([]string, error) {
	switch in := n.installation; {
	case in.elasticsearch && in.secure:
		return n.secureElasticsearch()
	case in.elasticsearch:
		return []string{"xpack.security.enabled: false"}, nil
	case in.secure:
		return n.secureOpenSearch()
	default:
		return nil, nil
	}
}

func (n *Node) secureElasticsearch() ([]string, error) {
	n.users = &fileUsers{node: n, users: map[string]User{}}
	err := n.users.add(User{Name: n.installation.superuser(), Password: superuserPassword, Role: `{"cluster":["all"],"indices":[{"names":["*"],"privileges":["all"]}]}`})
	return []string{
		"xpack.security.enabled: true",
		"xpack.security.authc.reserved_realm.enabled: false", // it would own the superuser's name
		"resource.reload.interval.high: 200ms",
	}, err
}

func (n *Node) secureOpenSearch() ([]string, error) {
	const folder = "opensearch-security"
	stock := filepath.Join(securityPlugin(n.installation.home), "config")
	err := os.CopyFS(filepath.Join(n.configDir(), folder), os.DirFS(stock))
	if err != nil {
		return nil, err
	}
	hash, err := hashPassword(superuserPassword)
	if err != nil {
		return nil, err
	}
	certificate, key, err := selfSigned("node")
	if err != nil {
		return nil, err
	}
	files := map[string]string{
		"node.pem": certificate,
		"node.key": key,
		filepath.Join(folder, "internal_users.yml"): fmt.Sprintf(
			`{"_meta": {"type": "internalusers", "config_version": 2}, "admin": {"hash": %q}}`, hash),
		// The stock mapping gives every user a further role, which would hide a missing privilege.
		filepath.Join(folder, "roles_mapping.yml"): `{"_meta": {"type": "rolesmapping", "config_version": 2}, "all_access": {"users": ["admin"]}}`,
	}
	for name, text := range files {
		err = n.writeConfig(name, text)
		if err != nil {
			return nil, err
		}
	}
	return []string{
		// The plugin needs TLS between nodes, even where there is only one.
		"plugins.security.ssl.transport.pemcert_filepath: node.pem",
		"plugins.security.ssl.transport.pemkey_filepath: node.key",
		"plugins.security.ssl.transport.pemtrustedcas_filepath: node.pem",
		"plugins.security.nodes_dn: [CN=node]",
		"plugins.security.allow_default_init_securityindex: true",
		"plugins.security.restapi.roles_enabled: [all_access]",
		"plugins.security.password.hashing.bcrypt.rounds: 4",
	}, nil
}

func hashPassword(password string) (string, error) {
	hash, err := bcrypt.GenerateFromPassword([]byte(password), bcrypt.MinCost)
	return string(hash), err
}

// selfSigned returns a certificate and its key, as PEM.
func selfSigned(name string) (certificate, key string, err error) {
	private, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		return "", "", err
	}
	now := time.Now()
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, NotBefore: now.Add(-time.Hour), NotAfter: now.AddDate(0, 0, 7),
		IsCA: true, BasicConstraintsValid: true,
	}
	certificateDER, err := x509.CreateCertificate(rand.Reader, template, template, private.Public(), private)
	if err != nil {
		return "", "", err
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(private)
	certificate = string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificateDER}))
	key = string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	return certificate, key, err
}
