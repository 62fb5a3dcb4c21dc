// Runs a firmware image in simavr, in step with the real clock, with its UART on a pseudo-terminal.
//
// Usage: uno IMAGE.elf COUNTS_PER_SECOND. It prints the terminal's name, and then a line an event, with the
// simulated time in microseconds: "in T BYTE", "out T BYTE", "count T N", "high T OUTPUTS" and "low T OUTPUTS"
// (the outputs that are driven so). Each byte of standard input sets the inputs that are on, and its end ends the run.

#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <avr_ioport.h>
#include <avr_uart.h>
#include <sim_avr.h>
#include <sim_elf.h>

#define MHZ 16
// simavr takes 11 bits to a byte.
#define BYTE_US 95
enum { DDRB = 0x24, PORTB = 0x25, DDRD = 0x2A, PORTD = 0x2B };

static avr_t *avr;
static int master;
static uint8_t wire[1 << 16];
static uint16_t wire_head, wire_tail;
static long count, count_us;

static void tell(const char *what, long value) { printf("%s %lu %ld\n", what, avr->cycle / MHZ, value); }

static void pull(char port, uint8_t mask, uint8_t levels) {
    avr_ioport_external_t external = {.name = port, .mask = mask, .value = levels};
    avr_ioctl(avr, AVR_IOCTL_IOPORT_SET_EXTERNAL(port), &external);
    for (int pin = 0; pin < 8; pin++) {
        if (mask >> pin & 1) avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ(port), pin), levels >> pin & 1);
    }
}

// A leads B, and every second step is an edge of A.
static avr_cycle_count_t turn_encoder(avr_t *, avr_cycle_count_t when, void *) {
    static int step;
    pull('D', 0x0C, (const uint8_t[]){0x0C, 0x08, 0x00, 0x04}[++step % 4]);
    if (step % 2) tell("count", ++count);
    return when + count_us * MHZ / 2;
}

static avr_cycle_count_t feed_uart(avr_t *, avr_cycle_count_t when, void *) {
    if (wire_tail != wire_head) {
        tell("in", wire[wire_tail]);
        avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_INPUT), wire[wire_tail++]);
    }
    return when + BYTE_US * MHZ;
}

static void on_uart(avr_irq_t *, uint32_t value, void *) {
    uint8_t byte = value;
    if (write(master, &byte, 1) == 1) tell("out", byte);
}

static void never_sleep(avr_t *, avr_cycle_count_t) {}

static void watch_outputs(void) {
    static uint8_t high, low;
    uint8_t driven = avr->data[DDRD] >> 4 | avr->data[DDRB] << 4;
    uint8_t levels = avr->data[PORTD] >> 4 | avr->data[PORTB] << 4;
    if (high != (driven & levels)) tell("high", high = driven & levels);
    if (low != (driven & ~levels)) tell("low", low = driven & ~levels);
}

static uint64_t real_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000ULL + now.tv_nsec / 1000;
}

static void quiet(avr_t *, const int, const char *, va_list) {}

int main(int argc, char **argv) {
    static elf_firmware_t image;
    struct termios raw = {0};
    int slave;
    cfmakeraw(&raw);
    avr_global_logger_set(quiet);
    if (argc != 3 || elf_read_firmware(argv[1], &image) || openpty(&master, &slave, NULL, &raw, NULL)) return 2;
    fcntl(master, F_SETFL, O_NONBLOCK);
    // A real board does not share a processor with the daemon.
    setpriority(PRIO_PROCESS, 0, -15);
    avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    image.frequency = MHZ * 1000000;
    avr_load_firmware(avr, &image);
    avr->sleep = never_sleep;
    uint32_t flags = 0;
    avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &flags);
    avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT), on_uart, NULL);
    pull('C', 0x3F, 0x3F);
    // simavr would go on raising INT0 for a pin that was low before the firmware chose edges.
    pull('D', 0x0C, 0x0C);
    count_us = 1000000 / atol(argv[2]);
    avr_cycle_timer_register_usec(avr, 5000, turn_encoder, NULL);
    avr_cycle_timer_register_usec(avr, 5000, feed_uart, NULL);
    printf("port %s\n", ttyname(slave));

    for (uint64_t started = real_us();; fflush(stdout)) {
        struct pollfd files[] = {{STDIN_FILENO, POLLIN, 0}, {master, POLLIN, 0}};
        poll(files, 2, 1);
        // Bytes are read first and given last, so that none reaches the board before it was sent.
        uint8_t bytes[256], inputs;
        ssize_t length = read(master, bytes, sizeof bytes);
        for (uint64_t now = real_us() - started; avr->cycle < now * MHZ; watch_outputs()) {
            if (avr_run(avr) >= cpu_Done) return 1;
        }
        for (ssize_t index = 0; index < length; index++) wire[wire_head++] = bytes[index];
        if (files[0].revents) {
            if (read(STDIN_FILENO, &inputs, 1) != 1) return 0;
            pull('C', 0x3F, ~inputs);
            tell("inputs", inputs);
        }
    }
}
