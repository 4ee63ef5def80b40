package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awsconfig "github.com/aws/aws-sdk-go-v2/config"
)

const (
	awsService = "es"
	// awsLargestBody is the most that the service takes. A body is held in memory, because its hash goes first.
	awsLargestBody = 100 << 20
	// awsCredentialsTimeout bounds the first look-up, which may ask a token service or wait for a helper program.
	awsCredentialsTimeout = time.Minute
)

// awsSigner signs requests for Amazon OpenSearch Service.
type awsSigner struct {
	next        http.RoundTripper
	signer      *v4.Signer
	credentials aws.CredentialsProvider
	region      string
}

// newAWSSigner finds credentials at once, so that their absence is a set-up error and not a failed request.
func newAWSSigner(region string, next http.RoundTripper) (*awsSigner, error) {
	ctx, cancel := context.WithTimeout(context.Background(), awsCredentialsTimeout)
	defer cancel()
	config, err := awsconfig.LoadDefaultConfig(ctx, awsconfig.WithRegion(region))
	if err != nil {
		return nil, fmt.Errorf("--aws-sigv4: %w", err)
	}
	if config.Region == "" {
		return nil, errors.New("--aws-sigv4 needs a region, in --aws-region, AWS_REGION or the AWS profile")
	}
	_, err = config.Credentials.Retrieve(ctx)
	if err != nil {
		return nil, fmt.Errorf("--aws-sigv4 found no AWS credentials: %w", err)
	}
	return &awsSigner{next: next, signer: v4.NewSigner(), credentials: config.Credentials, region: config.Region}, nil
}

func (s *awsSigner) RoundTrip(original *http.Request) (*http.Response, error) {
	req := original.Clone(original.Context())
	hash, err := holdBody(req)
	if err != nil {
		return nil, err
	}
	credentials, err := s.credentials.Retrieve(req.Context())
	if err != nil {
		return nil, fmt.Errorf("renew the AWS credentials: %w", err)
	}
	req.Header.Set("X-Amz-Content-Sha256", hash)
	req.Header.Del("X-Amz-Security-Token") // one from a client of serve would not belong to these credentials
	err = s.signer.SignHTTP(req.Context(), credentials, req, hash, awsService, s.region, time.Now())
	if err != nil {
		return nil, err
	}
	return s.next.RoundTrip(req)
}

// holdBody reads the request's body into memory, and returns its SHA-256.
func holdBody(req *http.Request) (string, error) {
	var body bytes.Buffer
	if req.Body != nil {
		defer req.Body.Close()
		body.Grow(int(min(max(req.ContentLength, 0), awsLargestBody)) + bytes.MinRead)
		_, err := body.ReadFrom(io.LimitReader(req.Body, awsLargestBody+1))
		if err != nil {
			return "", err
		}
	}
	if body.Len() > awsLargestBody {
		return "", fmt.Errorf("a signed request may have at most %d bytes", awsLargestBody)
	}
	sum := sha256.Sum256(body.Bytes())
	req.Body, req.ContentLength, req.TransferEncoding = http.NoBody, int64(body.Len()), nil
	if body.Len() > 0 {
		req.Body = io.NopCloser(&net.Buffers{body.Bytes()}) // it lets go of what has been read, long before a slow reply ends
	}
	return hex.EncodeToString(sum[:]), nil
}
