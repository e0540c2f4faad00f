// Stands in for the person at a desktop that nobody sees: prints each message box, and presses its default button.
// A failed assertion would otherwise wait for ever. Its window also keeps Wine's desktop up between programs.
// It writes C:\ready once programs can start.

#include <stdio.h>
#include <windows.h>

// The ids of the controls that every message box has.
enum { ICON_ID = 1088, TEXT_ID = 0xffff };

static void print_text(HWND window, const char *before, const char *after) {
    WCHAR wide[2048] = {0};
    char text[3 * ARRAYSIZE(wide)];
    SendMessageTimeoutW(window, WM_GETTEXT, ARRAYSIZE(wide), (LPARAM)wide, SMTO_NORMAL, 5000, NULL);
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, sizeof text, NULL, NULL);
    fprintf(stderr, "%s%s%s", before, text, after);
    fflush(stderr);
}

static void answer_if_message_box(HWND dialog) {
    HWND text = GetDlgItem(dialog, TEXT_ID);
    DWORD_PTR default_button;
    if (!text || !GetDlgItem(dialog, ICON_ID) || !IsWindowVisible(dialog))
        return;
    if (!SendMessageTimeoutW(dialog, DM_GETDEFID, 0, 0, SMTO_NORMAL, 5000, &default_button))
        return;
    print_text(dialog, "message box: ", ": ");
    print_text(text, "", "\n");
    SendMessageTimeoutW(dialog, WM_COMMAND, LOWORD(default_button), 0, SMTO_NORMAL, 5000, NULL);
}

int main(void) {
    if (!CreateWindowW(L"Static", L"", 0, 0, 0, 0, 0, HWND_MESSAGE, NULL, NULL, NULL)) {
        fprintf(stderr, "cannot make a window: error %lu\n", GetLastError());
        return 1;
    }
    FILE *ready = fopen("C:\\ready", "w");
    if (!ready || fputs("ready\n", ready) < 0 || fclose(ready) != 0)
        return 1;
    for (;;) {
        MSG message;
        while (PeekMessageW(&message, NULL, 0, 0, PM_REMOVE))
            DispatchMessageW(&message);
        HWND dialog = NULL;
        while ((dialog = FindWindowExW(NULL, dialog, (LPCWSTR)WC_DIALOG, NULL)))
            answer_if_message_box(dialog);
        MsgWaitForMultipleObjects(0, NULL, FALSE, 250, QS_ALLINPUT);
    }
}
