"""The limits of control groups and SLURM, and the processor's name."""

import pytest

from bench.storage import machine


@pytest.mark.parametrize("limit_file", ["job/memory.max", "memory/job/memory.limit_in_bytes"])
def test_limit_of_parent_control_group_applies(limit_file, tmp_path, monkeypatch):
    contents = {"cgroup": "0::/job/step", "job/step/memory.max": "max", limit_file: "12345"}
    for name, text in contents.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(machine, "PROCESS_CGROUPS_FILE", tmp_path / "cgroup")
    assert machine.get_available_memory_bytes() == 12345


def test_slurm_allocation_limits_cores_and_memory(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    monkeypatch.setenv("SLURM_MEM_PER_CPU", "100")
    assert machine.count_available_cores() == 1
    assert machine.get_available_memory_bytes() == 100 * 2**20


def test_arm_core_designs_have_distinct_names(tmp_path, monkeypatch):
    def get_name(part_number):
        cpu_info = f"model name\t: ARMv8\nCPU implementer\t: 0x41\nCPU part\t: {part_number}\n"
        (tmp_path / "cpuinfo").write_text(cpu_info)
        return machine.get_cpu_name.__wrapped__()

    monkeypatch.setattr(machine, "CPU_INFO_FILE", tmp_path / "cpuinfo")
    assert get_name("0xd0c") != get_name("0xd40")
