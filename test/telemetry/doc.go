// Package telemetry tests the metrics and traces against the OpenTelemetry SDK.
package telemetry
