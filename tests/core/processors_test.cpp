#include "core/platform/processors.hpp"

#include "tests/io/files.hpp"

namespace tapewind::detail {
namespace {

std::optional<double> quota_with(const std::map<std::string, std::string>& files) {
  const test::TemporaryFolder root;
  for (const auto& [name, text] : files) {
    std::filesystem::create_directories((root.path() / name).parent_path());
    root.write(name, text);
  }
  return cpu_quota(root.path());
}

TEST(CpuQuota, OfVersion2IsTheTightestOnTheWayToTheGroup) {
  std::map<std::string, std::string> files{
      {"proc/self/mountinfo",
       "20 1 8:1 / / rw - ext4 /dev/sda rw\n"
       "30 20 0:26 / /sys/fs/cgroup rw shared:4 - cgroup2 cgroup2 rw\n"},
      {"proc/self/cgroup", "0::/pods/a:b/job\n"},
      {"sys/fs/cgroup/pods/a:b/job/cpu.max", "max 100000\n"},
      {"sys/fs/cgroup/other/cpu.max", "10000 100000\n"}};
  EXPECT_EQ(quota_with(files), std::nullopt);
  files["sys/fs/cgroup/cpu.max"] = "800000 100000\n";
  EXPECT_EQ(quota_with(files), 8);
  files["sys/fs/cgroup/pods/cpu.max"] = "125000 50000\n";
  files["sys/fs/cgroup/pods/a:b/job/cpu.max"] = "400000 100000\n";
  EXPECT_EQ(quota_with(files), 2.5);
}

TEST(CpuQuota, OfVersion1IsFoundWhereAContainerMountsItsOwnGroup) {
  std::map<std::string, std::string> files{
      {"proc/self/mountinfo",
       "31 30 0:27 / /sys/fs/cgroup/cpuset ro - cgroup cgroup rw,cpuset\n"
       "32 30 0:28 /docker/7 /sys/fs/cgroup/cpu,cpuacct ro - cgroup cgroup rw,cpu,cpuacct\n"
       "33 30 0:29 / /sys/fs/cgroup/unified ro - cgroup2 cgroup2 rw\n"},
      {"proc/self/cgroup", "3:cpuset:/\n2:cpu,cpuacct:/docker/7\n0::/\n"},
      {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
      {"sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n"}};
  EXPECT_EQ(quota_with(files), std::nullopt);
  files["sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us"] = "50000\n";
  EXPECT_EQ(quota_with(files), 0.5);
  files["proc/self/cgroup"] = "2:cpu,cpuacct:/docker/7/inner\n";
  EXPECT_EQ(quota_with(files), 0.5);
  EXPECT_EQ(quota_with({}), std::nullopt);
}

}  // namespace
}  // namespace tapewind::detail
