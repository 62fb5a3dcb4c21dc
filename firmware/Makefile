# `make` builds both images, and `make flash DRIVERS=active-high PORT=/dev/ttyACM0` writes one.
# docs/pulse-protocol.md has the wiring.

BUILD ?= build
# "quadrature", or "single" for an encoder with one channel.
ENCODER ?= quadrature
# 57600 for a Nano with the old bootloader.
BOOT_BAUD ?= 115200

ifeq ($(filter quadrature single,$(ENCODER)),)
$(error ENCODER must be quadrature or single)
endif

CFLAGS = -mmcu=atmega328p -DF_CPU=16000000UL -std=gnu11 -O2 -Wall -Wextra -Werror \
	-DSINGLE_CHANNEL=$(if $(filter single,$(ENCODER)),1,0)

.PHONY: all flash active-high active-low
all: active-high active-low

# Always built afresh, so that an image is never left over from other options.
active-high active-low:
	mkdir -p $(BUILD)
	avr-gcc $(CFLAGS) -DACTIVE_LOW=$(if $(filter active-low,$@),1,0) -o $(BUILD)/$@.elf pulse.c
	avr-objcopy -O ihex $(BUILD)/$@.elf $(BUILD)/$@.hex

# DRIVERS has no default, as the wrong one holds every valve open.
flash: $(DRIVERS)
	$(if $(and $(DRIVERS),$(PORT)),,$(error give DRIVERS=active-high or active-low, and PORT))
	avrdude -p atmega328p -c arduino -P $(PORT) -b $(BOOT_BAUD) -D -U flash:w:$(BUILD)/$(DRIVERS).hex:i
