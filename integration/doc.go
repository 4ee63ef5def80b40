// Package integration tests createonce on a real engine, through its public API and its binary.
//
// The tests share one engine, which internal/testing/devcluster provides, and touch only indices that they made.
// Runs of 100,000 records or more need CREATEONCE_TEST_LONG=1.
package integration
