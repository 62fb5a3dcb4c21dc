// A valve controller for the Arduino Uno and Nano, which speaks the protocol of docs/pulse-protocol.md.
//
//   outputs 1 to 8   D4 to D11 (not D13, which the bootloader blinks)
//   inputs 1 to 6    A0 to A5, on when pulled to ground, so that a broken wire reads as off
//   encoder          A on D2, B on D3
//
// Interrupts only count and queue. The main loop does the rest, at least once a tick, and never waits.

#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/sleep.h>
#include <avr/wdt.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <util/atomic.h>
#include <util/crc16.h>

#define VERSION 1
#define BAUD 115200UL
#define OUTPUTS 8
#define INPUTS 6
#define MOST_PENDING 48
#define TICK_US 100
#define LAPSE_US 200000UL
// No limit may be longer, whatever the host asks for.
#define CEILING_US 60000000UL
#define REQUEST_START 0xA5
#define REPLY_START 0x5A

enum command { RESET, LIMIT, BEAT, FIRE_AT_CLOCK, FIRE_AT_RISING_COUNT, FIRE_AT_FALLING_COUNT };
enum result { DONE, LAPSED, REFUSED, LATE, FULL };

// The AVR is little-endian and pads nothing, so these are the frames as they travel.
struct request {
    uint8_t start, sequence, command, output;
    uint32_t a, b, c;
    uint16_t crc;
};

struct reply {
    uint8_t start, sequence, result, version, outputs, inputs;
    uint16_t levels;
    uint32_t clock_us, count;
    uint16_t crc;
};

_Static_assert(sizeof(struct request) == 18 && sizeof(struct reply) == 18, "a frame is 18 bytes");

struct valve {
    bool has_limits;
    enum { IDLE, OPEN, RESTING } state;
    uint32_t longest_us, gap_us, opened_at;
    // When it stops being open, or resting.
    uint32_t until;
};

struct pulse {
    uint8_t command;
    struct valve *valve;
    uint32_t start, length_us;
};

// The indices wrap by themselves.
struct queue {
    volatile uint8_t bytes[256], head, tail;
};

static volatile uint32_t live_clock_us, live_count;
static struct queue received, to_send;

// Copies that stand still while the main loop works.
static uint32_t clock_us, count;
static struct valve valves[OUTPUTS];
static struct pulse pending[MOST_PENDING];
static uint8_t pending_count;
// The healthy output's number, or 0.
static uint8_t healthy;
static bool has_lapsed = true;
static uint32_t heard_at;

ISR(TIMER0_COMPA_vect) { live_clock_us += TICK_US; }

// Counting both edges of A makes a shaft that trembles on an edge count nothing.
ISR(INT0_vect) {
    uint8_t pins = PIND;
    bool is_forwards = SINGLE_CHANNEL || !(pins & _BV(PD2)) != !(pins & _BV(PD3));
    live_count += is_forwards ? 1 : -1;
}

ISR(USART_RX_vect) {
    uint8_t byte = UDR0;
    if ((uint8_t)(received.head + 1) != received.tail) received.bytes[received.head++] = byte;
}

ISR(USART_UDRE_vect) {
    if (to_send.tail == to_send.head) {
        UCSR0B &= ~_BV(UDRIE0);
    } else {
        UDR0 = to_send.bytes[to_send.tail++];
    }
}

// Output 1 is the lowest bit.
static void drive(uint8_t on) {
    uint8_t high = ACTIVE_LOW ? ~on : on;
    PORTD = (PORTD & 0x0F) | (high << 4);
    PORTB = (PORTB & 0xF0) | (high >> 4);
}

static bool has_come(uint32_t time_us) { return (int32_t)(clock_us - time_us) >= 0; }

// Negative before the start.
static int32_t past(uint8_t command, uint32_t start) {
    if (command == FIRE_AT_CLOCK) return clock_us - start;
    return command == FIRE_AT_RISING_COUNT ? count - start : start - count;
}

static void close_valve(struct valve *valve) {
    valve->state = RESTING;
    valve->until = clock_us + valve->gap_us;
}

static void open_valve(struct valve *valve, uint32_t length_us) {
    if (valve->state == IDLE) {
        valve->state = OPEN;
        valve->opened_at = valve->until = clock_us;
    }
    uint32_t open_us = clock_us - valve->opened_at;
    uint32_t left_us = open_us < valve->longest_us ? valve->longest_us - open_us : 0;
    uint32_t until = clock_us + (length_us < left_us ? length_us : left_us);
    if ((int32_t)(until - valve->until) > 0) valve->until = until;
}

static void drop_everything(void) {
    for (struct valve *valve = valves; valve < valves + OUTPUTS; valve++) {
        if (valve->state == OPEN) close_valve(valve);
        valve->has_limits = false;
    }
    pending_count = healthy = 0;
}

static void work_valves(void) {
    if (!has_lapsed && has_come(heard_at + LAPSE_US)) {
        has_lapsed = true;
        drop_everything();
    }
    for (uint8_t index = pending_count; index-- > 0;) {
        struct pulse *pulse = &pending[index];
        if (pulse->valve->state == RESTING || past(pulse->command, pulse->start) < 0) continue;
        open_valve(pulse->valve, pulse->length_us);
        *pulse = pending[--pending_count];
    }
    uint8_t on = healthy ? 1 << (healthy - 1) : 0, bit = 1;
    for (struct valve *valve = valves; valve < valves + OUTPUTS; valve++, bit <<= 1) {
        if (valve->state == OPEN && has_come(valve->until)) close_valve(valve);
        if (valve->state == RESTING && has_come(valve->until)) valve->state = IDLE;
        if (valve->state == OPEN) on |= bit;
    }
    drive(on);
}

static enum result obey(const struct request *request) {
    if (request->command == RESET) {
        drop_everything();
        has_lapsed = false;
    }
    if (has_lapsed) return LAPSED;
    heard_at = clock_us;
    uint8_t output = request->output;
    struct valve *valve = output >= 1 && output <= OUTPUTS ? &valves[output - 1] : NULL;
    switch (request->command) {
    case RESET:
        return DONE;
    case LIMIT:
        if (!valve || output == healthy || request->a > CEILING_US || request->b > CEILING_US) return REFUSED;
        valve->has_limits = true;
        valve->longest_us = request->a;
        valve->gap_us = request->b;
        return DONE;
    case BEAT:
        if (output && (!valve || valve->has_limits)) return REFUSED;
        healthy = output;
        return DONE;
    case FIRE_AT_CLOCK:
    case FIRE_AT_RISING_COUNT:
    case FIRE_AT_FALLING_COUNT: {
        if (!valve || !valve->has_limits) return REFUSED;
        int32_t late = past(request->command, request->a);
        if (late > 0 && (uint32_t)late > request->c) return LATE;
        if (pending_count == MOST_PENDING) return FULL;
        pending[pending_count++] = (struct pulse){request->command, valve, request->a, request->b};
        return DONE;
    }
    default:
        return REFUSED;
    }
}

static uint16_t crc_of(const void *frame) {
    uint16_t crc = 0xFFFF;
    for (uint8_t index = 0; index < 16; index++) crc = _crc16_update(crc, ((const uint8_t *)frame)[index]);
    return crc;
}

static void answer(uint8_t sequence, enum result result) {
    uint8_t levels = ~PINC & (_BV(INPUTS) - 1);
    struct reply reply = {REPLY_START, sequence, result, VERSION, OUTPUTS, INPUTS, levels, clock_us, count, 0};
    reply.crc = crc_of(&reply);
    if ((uint8_t)(to_send.tail - to_send.head - 1) < sizeof reply) return;
    for (uint8_t index = 0; index < sizeof reply; index++) {
        to_send.bytes[to_send.head] = ((const uint8_t *)&reply)[index];
        to_send.head++;
    }
    UCSR0B |= _BV(UDRIE0);
}

// Takes the frame at the front of the queue, or else drops one byte, so that noise costs only the frame it hits.
static bool hear(void) {
    struct request request;
    if ((uint8_t)(received.head - received.tail) < sizeof request) return false;
    if (received.bytes[received.tail] == REQUEST_START) {
        for (uint8_t index = 0; index < sizeof request; index++) {
            ((uint8_t *)&request)[index] = received.bytes[(uint8_t)(received.tail + index)];
        }
        if (request.crc == crc_of(&request)) {
            received.tail += sizeof request;
            answer(request.sequence, obey(&request));
            return true;
        }
    }
    received.tail++;
    return true;
}

int main(void) {
    // The level is set before the pins are driven, so that no valve sees a glitch.
    drive(0);
    DDRD = 0xF0;
    DDRB = 0x0F;
    PORTD |= _BV(PD2) | _BV(PD3);
    PORTC = _BV(INPUTS) - 1;

    // A program that hangs is restarted, with its outputs off.
    MCUSR = 0;
    wdt_enable(WDTO_60MS);

    TCCR0A = _BV(WGM01);
    OCR0A = F_CPU / 8 / (1000000 / TICK_US) - 1;
    TCCR0B = _BV(CS01);
    TIMSK0 = _BV(OCIE0A);

    EICRA = SINGLE_CHANNEL ? _BV(ISC01) | _BV(ISC00) : _BV(ISC00);
    EIFR = _BV(INTF0);
    EIMSK = _BV(INT0);

    UCSR0A = _BV(U2X0);
    UCSR0C = _BV(UCSZ01) | _BV(UCSZ00);
    UBRR0 = (F_CPU / 8 + BAUD / 2) / BAUD - 1;
    UCSR0B = _BV(RXEN0) | _BV(TXEN0) | _BV(RXCIE0);

    set_sleep_mode(SLEEP_MODE_IDLE);
    sei();
    for (;;) {
        wdt_reset();
        ATOMIC_BLOCK(ATOMIC_FORCEON) {
            clock_us = live_clock_us;
            count = live_count;
        }
        work_valves();
        if (!hear()) sleep_mode();
    }
}
