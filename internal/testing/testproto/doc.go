// Package testproto has generated messages for tests: one in each of protobuf's Go APIs, and versions of one message.
package testproto

//go:generate go -C ../../../proto/generate run . ../../internal/testing/testproto apilevelMtestproto/hybrid.proto=API_HYBRID apilevelMtestproto/opaque.proto=API_OPAQUE
