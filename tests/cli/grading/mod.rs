//! Other classes, heads, plain backgrounds and depth.
