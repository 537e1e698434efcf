/* A QEMU plugin: counts instructions, and writes the total to a pipe whenever the guest asks for its parent's id. */
#include <inttypes.h>
#include <stdio.h>

enum { GETPPID = 173, PIPE = 99 };

/* From qemu-plugin.h, which packages seldom ship. */
void qemu_plugin_register_vcpu_tb_trans_cb(uint64_t id, void *callback);
void qemu_plugin_register_vcpu_tb_exec_cb(void *block, void *callback, int flags, size_t data);
void qemu_plugin_register_vcpu_syscall_cb(uint64_t id, void *callback);
size_t qemu_plugin_tb_n_insns(const void *block);

int qemu_plugin_version = 2;
static uint64_t total;

static void ran(unsigned cpu, size_t instructions) { total += instructions; }

static void translated(uint64_t id, void *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, ran, 0, qemu_plugin_tb_n_insns(block));
}

static void called(uint64_t id, unsigned cpu, int64_t number) {
    if (number == GETPPID) dprintf(PIPE, "%" PRIu64 "\n", total);
}

int qemu_plugin_install(uint64_t id) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_vcpu_syscall_cb(id, called);
    return 0;
}
