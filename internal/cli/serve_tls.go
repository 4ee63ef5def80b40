package cli

import (
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"os"
	"sync/atomic"
	"time"
)

// serverTLS returns a configuration whose certificate follows the files.
func serverTLS(certFile, keyFile string) (*tls.Config, *reloader, error) {
	var current atomic.Pointer[tls.Certificate]
	load := func(context.Context) error {
		pair, err := loadKeyPair(certFile, keyFile)
		if err == nil && current.Load() != nil {
			err = checkDates(pair)
		}
		if err != nil {
			return fmt.Errorf("--tls-cert-file and --tls-key-file: %w", err)
		}
		current.Store(&pair)
		return nil
	}
	files := newReloader("the certificate for clients", load, certFile, keyFile)
	config := &tls.Config{
		MinVersion:     tls.VersionTLS12,
		GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return current.Load(), nil },
	}
	return config, files, load(context.Background())
}

// loadKeyPair also refuses a chain that is cut short, of which crypto/tls would use the first part.
func loadKeyPair(certFile, keyFile string) (tls.Certificate, error) {
	chain, err := os.ReadFile(certFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	key, err := os.ReadFile(keyFile)
	if err != nil {
		return tls.Certificate{}, err
	}
	pair, err := tls.X509KeyPair(withoutBOM(chain), withoutBOM(key))
	if err == nil && bytes.Count(chain, []byte("-----BEGIN CERTIFICATE-")) > len(pair.Certificate) {
		err = fmt.Errorf("%s holds an incomplete certificate", certFile)
	}
	return pair, err
}

func checkDates(pair tls.Certificate) error {
	leaf, now := pair.Leaf, time.Now()
	if leaf != nil && (now.Before(leaf.NotBefore) || now.After(leaf.NotAfter)) {
		return fmt.Errorf("the certificate is valid only from %s to %s", leaf.NotBefore.Format(time.RFC3339), leaf.NotAfter.Format(time.RFC3339))
	}
	return nil
}
