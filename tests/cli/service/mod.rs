mod faults;
mod settings;
mod systemd;
mod unit;
