//! Tests of the real binary. They share one program because linking is slow.

mod support;

mod cameras;

mod usage;
