/* The functions of framework.c that C programs call too. */
#pragma once

void open_device(double steps_per_us);
void compute(double us);
void operate(int kernel, int count, double host_us, double kernel_us);
void to_device(double us);
void synchronise(void);
void announce(void);
void block_until_ready(void);
