"""Find and launch Chromium for the tests of the labelling page. As a script, this installs one if there is none."""

import os
import platform
import shutil
import subprocess
import sys

EXECUTABLE_NAMES = (
    "chromium",
    "chromium-browser",
    "google-chrome",
    "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome",
)
DISABLED_FEATURES = (
    # These start extra renderer processes for every context, which use CPU time even while the page is idle.
    "SpareRendererForSitePerProcess", "InitialWebUI", "WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "WebUIReloadButton",
    # This list replaces Playwright's, so it repeats those that use the network or that interfere with automation.
    "AimEnabled", "AvoidUnnecessaryBeforeUnloadCheckSync", "DestroyProfileOnBrowserClose", "HttpsUpgrades",
    "HttpsFirstBalancedModeAutoEnable", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying", "OptimizationHints",
    "PaintHolding", "PreconnectToSearch", "ThirdPartyStoragePartitioning", "AvoidCorsURLLoaderRestartOnRedirect",
)  # fmt: skip
LAUNCH_ARGUMENTS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    f"--disable-features={','.join(DISABLED_FEATURES)}",
]


def find_chromium():
    """Return the path of the system's Chromium or Chrome, or None."""
    return next(filter(None, map(shutil.which, EXECUTABLE_NAMES)), None)


def launch_chromium(playwright):
    """Launch the system's Chromium, or Playwright's own if there is none."""
    return playwright.chromium.launch(executable_path=find_chromium(), args=LAUNCH_ARGUMENTS)


def install_chromium():
    """Install Debian's package if this is root on Debian, as in a container, and otherwise Playwright's build."""
    if shutil.which("apt-get") and os.geteuid() == 0 and platform.freedesktop_os_release()["ID"] == "debian":
        subprocess.run(["apt-get", "update"], check=True)
        subprocess.run(["apt-get", "install", "--yes", "--no-install-recommends", "chromium"], check=True)
    else:
        subprocess.run([sys.executable, "-m", "playwright", "install", "chromium"], check=True)


if __name__ == "__main__" and not find_chromium():
    install_chromium()
