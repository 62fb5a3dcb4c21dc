// A Modbus RTU module made of libmodbus: unit 7, with 8 coils from address 16, 8 inputs from address 32, and a
// count in input registers 48 and 49 that rises by 1000 a second from just under its wrap.
//
// Usage: modbus_server PORT. It prints "coils T BITS" when the coils change, with the time in microseconds. Each
// byte of standard input sets the inputs, and its end ends the run.

#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include <modbus.h>

static long now_us(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000000 + now.tv_nsec / 1000;
}

int main(int argc, char **argv) {
    modbus_t *bus = argc == 2 ? modbus_new_rtu(argv[1], 115200, 'N', 8, 1) : NULL;
    modbus_mapping_t *memory = modbus_mapping_new_start_address(16, 8, 32, 8, 0, 0, 48, 2);
    if (!bus || modbus_set_slave(bus, 7) || modbus_connect(bus)) return 2;
    // It pauses for this long before some exceptions.
    modbus_set_response_timeout(bus, 0, 1000);
    // As a module that was left with everything on.
    modbus_set_bits_from_byte(memory->tab_bits, 0, 0xFF);
    long started = now_us();
    for (int told = -1;;) {
        int coils = modbus_get_byte_from_bits(memory->tab_bits, 0, 8);
        if (coils != told) printf("coils %ld %d\n", now_us() - started, told = coils);
        fflush(stdout);
        struct pollfd files[] = {{STDIN_FILENO, POLLIN, 0}, {modbus_get_socket(bus), POLLIN, 0}};
        poll(files, 2, -1);
        uint8_t inputs, request[MODBUS_RTU_MAX_ADU_LENGTH];
        if (files[0].revents) {
            if (read(STDIN_FILENO, &inputs, 1) != 1) return 0;
            modbus_set_bits_from_byte(memory->tab_input_bits, 0, inputs);
            continue;
        }
        int length = modbus_receive(bus, request);
        uint32_t count = 0xFFFFF800u + (now_us() - started) / 1000;
        memory->tab_input_registers[0] = count >> 16;
        memory->tab_input_registers[1] = count;
        if (length > 0) modbus_reply(bus, request, length, memory);
    }
}
