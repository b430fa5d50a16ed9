"""The blocks of commands in docs/guides/migrate.md, in the page's order.

tests/chart/test_install.py follows the guide with Helm, and test_manual.py follows it with kustomize.
"""

from tests.support.pages import shell_blocks

(
    COPY_CONFIGURATION,
    LIST_FLAGS,
    START_TRIAL,
    REPORT,
    DOCTOR,
    SWITCH_OVER,
    TEST_JOB,
    GO_BACK,
    LIST_STRANDED,
    CLEAR_COUNTS,
    KUSTOMIZE_TRIAL,
    KUSTOMIZE_SWITCH_OVER,
    KUSTOMIZE_GO_BACK,
    LOCAL_TRIAL,
) = shell_blocks("docs/guides/migrate.md")
